"""Published weights, fetched from the Hugging Face hub once and checked against their hash."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from rgbd_detector_ros.cache import file_hash
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.storage import write_whole

MEAN_COLOUR = (123.675, 116.28, 103.53)
COLOUR_SPREAD = (58.395, 57.12, 57.375)
"""ImageNet's, by which the published colour streams expect their input to be normalised."""

_FILE = "model.safetensors"


@dataclass(frozen=True)
class Pretrained:
    repository: str
    sha256: str

    @property
    def remedy(self) -> str:
        if self is not DINOV2_SMALL:  # the others serve training, not robots
            return f"with a network, run `hf download {self.repository} {_FILE}`"
        return (
            "run `rgbd-detector prepare` while there is a network, or copy "
            f"https://huggingface.co/{self.repository}/resolve/main/{_FILE} here and run "
            f"`rgbd-detector prepare --backbone {_FILE}`"
        )

    def load(self) -> dict[str, Tensor]:
        return load_file(self._checked(self.cached() or self._download()))

    def cached(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        if self._kept().is_file():
            return self._kept()
        path = try_to_load_from_cache(self.repository, _FILE)
        return Path(path) if isinstance(path, str) else None

    def keep(self, copy: Path | None = None) -> Path:
        """Store the file, or a copy of it, where clearing caches does not remove it."""
        source, kept = self._checked(copy or self.cached() or self._download()), self._kept()
        kept.parent.mkdir(parents=True, exist_ok=True)
        write_whole(kept, source.read_bytes())
        return kept

    def _kept(self) -> Path:
        home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
        return home / "rgbd_detector_ros" / f"{self.repository.replace('/', '--')}.safetensors"

    def _checked(self, path: Path) -> Path:
        if file_hash(path) != self.sha256:
            raise InputError(
                f"{path} is not the {self.repository} that the models were trained on; "
                f"remove it, and {self.remedy}"
            )
        return path

    def _download(self) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.repository, _FILE))
        except Exception as error:  # the hub's HTTP client, and so its errors, vary by release
            raise InputError(
                f"{self.repository} is not cached and could not be downloaded ({error}); "
                f"{self.remedy}"
            ) from error


DINOV2_SMALL = Pretrained(
    "facebook/dinov2-small", "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
)
RESNET18 = Pretrained(
    "timm/resnet18.a1_in1k", "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
)
VGG16 = Pretrained(
    "timm/vgg16.tv_in1k", "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8"
)
COLOUR_STREAMS = {"dinov2-small": DINOV2_SMALL, "vgg16": VGG16}
