"""The weights file: safetensors, with everything needed to rebuild the network in its metadata."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.network import Network
from rgbd_detector_ros.storage import write_whole

FORMAT_VERSION = 2
"""Format 2 only adds keys to the description, whose defaults are those of format 1."""
_VERSION_KEY, _DESCRIPTION_KEY = "rgbd_detector_format", "description"
_RANGES_PREFIX = "int8_ranges."


class Description(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    preprocessing: Literal["letterbox, hha"] = "letterbox, hha"
    architecture: Architecture
    classes: tuple[str, ...] = Field(min_length=1)
    off_by_default: tuple[str, ...] = ()
    """The classes that are reported only if they are asked for by name."""

    @property
    def column_count(self) -> int:
        """Of the network's scores, before any is dropped."""
        return len(self.classes) + len(self.architecture.dropped)

    @property
    def columns(self) -> dict[str, int]:
        """Each class's score column."""
        dropped = self.architecture.dropped
        kept = (column for column in range(self.column_count) if column not in dropped)
        return dict(zip(self.classes, kept, strict=True))

    @property
    def taught_classes(self) -> tuple[str, ...]:
        taught = self.architecture.taught
        return tuple(name for name, column in self.columns.items() if column in taught)

    @property
    def occluders(self) -> list[bool]:
        """Whether each class's boxes shape other masks. Teaching must change no other class."""
        ignored = {*self.off_by_default, *self.taught_classes}
        return [name not in ignored for name in self.classes]


@dataclass(frozen=True, eq=False)
class Weights:
    """The trained parts of a network. The frozen backbone is not included."""

    description: Description
    tensors: dict[str, Tensor]
    int8_ranges: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, network: Network, description: Description) -> Weights:
        """A snapshot, rounded to the half precision that is stored."""
        frozen = network.frozen()
        tensors = {
            name: (tensor.half() if tensor.dim() > 1 else tensor.clone()).cpu().contiguous()
            for name, tensor in network.state_dict().items()
            if name not in frozen
        }
        return cls(description, tensors)

    @classmethod
    def load(cls, model: str | Path) -> Weights:
        """Read a shipped model by name, or a file."""
        path = find_model(model)
        with blame(path):
            try:
                with safe_open(path, "pt") as file:
                    description = _read_description(file.metadata() or {})
                    tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            except SafetensorError as error:
                raise InputError(
                    f"cut short, or not a safetensors file ({error}); "
                    "give a model.safetensors written by `rgbd-detector train`"
                ) from error
        trained = {
            name: tensor for name, tensor in tensors.items() if not name.startswith(_RANGES_PREFIX)
        }
        return cls(description, trained, under(_RANGES_PREFIX, tensors))

    def save(self, path: Path) -> None:
        metadata = {
            _VERSION_KEY: str(FORMAT_VERSION),
            _DESCRIPTION_KEY: self.description.model_dump_json(),
        }
        write_whole(path, save(self._stored_tensors(), metadata))

    def fingerprint(self) -> str:
        content = self.description.model_dump_json().encode() + save(self._stored_tensors())
        return hashlib.sha256(content).hexdigest()

    def _stored_tensors(self) -> dict[str, Tensor]:
        ranges = {_RANGES_PREFIX + name: tensor for name, tensor in self.int8_ranges.items()}
        return self.tensors | ranges

    def build(self, random_backbone: bool = False) -> Network:
        """The float32 network on the CPU. A random backbone needs no download."""
        network = Network(self.description.architecture, len(self.description.classes))
        if not random_backbone:
            colour = network.streams.colour
            colour.load_published(colour.published.load())
        try:
            network.load_state_dict(self.tensors | network.frozen())
        except RuntimeError as error:
            raise InputError(
                f"the weights do not fit the architecture they name; copy the file again. {error}"
            ) from error
        return network.eval()


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names have this prefix, with the prefix removed."""
    named = tensors.items()
    return {name.removeprefix(prefix): tensor for name, tensor in named if name.startswith(prefix)}


def shipped_models() -> dict[str, Path]:
    folder = Path(str(files("rgbd_detector_models")))
    return dict(sorted((path.stem, path) for path in folder.glob("*.safetensors")))


def find_model(model: str | Path) -> Path:
    if isinstance(model, Path) and model.is_file():
        return model
    shipped = shipped_models()
    path = shipped.get(str(model), Path(model).expanduser())
    if not path.is_file():
        raise InputError(
            f"no model {str(model)!r}; choose {', '.join(shipped)}, or the path of a weights file"
        )
    return path


def _read_description(metadata: dict[str, str]) -> Description:
    version = metadata.get(_VERSION_KEY)
    if version is None:
        raise InputError("another program's weights; give a file written by `rgbd-detector train`")
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(
            f"weights format {version}, but this release reads up to {FORMAT_VERSION}; upgrade it"
        )
    try:
        return Description.model_validate_json(metadata.get(_DESCRIPTION_KEY, ""))
    except ValueError as error:
        raise InputError(f"describes an unknown network; upgrade the package. {error}") from error
