"""A recipe: everything that decides a training's result, apart from the data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_training.recipes.keys import Keys

_STRICT = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Schedule(BaseModel):
    """The length and the optimiser of one phase."""

    model_config = _STRICT

    epochs: NonNegativeInt
    """0 skips the phase."""
    steps: PositiveInt | None = None
    """The minimum number of steps. A small data set gets more epochs to reach it."""
    learning_rate: PositiveFloat = 0.002
    weight_decay: float = Field(0.2, ge=0)
    optimiser: Literal["muon", "sgd"] = "muon"
    decay_every: PositiveInt | None = None
    """Epochs between tenfold drops of the rate. If unset: a short warm-up, then cosine decay."""

    def total_steps(self, steps_per_epoch: int) -> int:
        return max(self.epochs, math.ceil((self.steps or 0) / steps_per_epoch)) * steps_per_epoch


class Recipe(BaseModel):
    model_config = _STRICT

    architecture: Architecture = Architecture()
    base: str | None = None
    """The model to fine-tune. Its architecture is used."""
    drop: tuple[str, ...] = ()
    """The base model's classes to leave out, or `all`."""
    start_from: str | None = None
    """A model whose layers are the starting point wherever they fit. All of them then learn."""
    teacher_labels: tuple[Path, ...] = ()
    """Files that `rgbd-detector teachers` wrote for the data sets."""
    use_proposals: bool = False
    """Also train on a model's proposals that nobody has reviewed."""
    seed: int = Field(0, ge=0, lt=2**64)
    validation: float = Field(0.15, ge=0, le=0.5)
    """The share of reviewed frames that is held out."""
    views: PositiveInt
    """The number of augmented copies of each frame in the feature cache."""
    views_per_set: PositiveInt = 8800
    """A large set gets fewer views of each frame, down to `min_views`, to stay within this."""
    min_views: PositiveInt = 2
    mosaic_below: NonNegativeInt = 0
    """Images whose longer side has fewer pixels than this are shown four to a frame."""
    augment: bool = True
    """If false, frames are only mirrored, and no blank frames are added."""
    other_sets: tuple[PositiveFloat, ...] = Field((1,), min_length=1)
    """The most frames in an epoch from each further set, as a multiple of the first set's.

    The last number also holds for any sets after it.
    """
    batch: PositiveInt = 8
    accumulate: PositiveInt = 1
    """The number of batches that each process takes for one step."""
    feature_dropout: float = Field(0.1, ge=0, lt=1)
    """The share of the frozen backbone's channels that is dropped."""
    depth_dropout: float = Field(0.15, ge=0, le=1)
    """The share of frames that are shown without depth in the detection phase."""
    darkness: float = Field(0.08, ge=0, le=1)
    """The share of the frames with depth that are shown without colour."""
    tune_depth: bool = False
    """Keep training the depth stream in the detection phase."""
    depth_from: Path | None = None
    """A weights file whose depth stream is used instead of running the transfer phase."""
    background_overlap: float = Field(0, ge=0, lt=0.5)
    """For the softmax predictor: a sampled background region's minimum IoU with an object."""
    transfer: Schedule = Schedule(epochs=0)
    detection: Schedule

    _user_keys: tuple[str, ...] = ()

    @property
    def user_keys(self) -> tuple[str, ...]:
        """The dotted keys that came from overrides or from the user's own file."""
        return self._user_keys

    def with_user_keys(self, keys: Iterable[str]) -> Recipe:
        recipe = self.model_copy()
        recipe._user_keys = tuple(keys)
        return recipe

    @model_validator(mode="after")
    def _check_base(self) -> Recipe:
        if self.base and (self.transfer.epochs or self.depth_from or self.tune_depth):
            raise ValueError(
                "a base model's depth stream cannot be trained or replaced; "
                "use the finetune recipe, without transfer, depth_from and tune_depth"
            )
        if self.base and (self.start_from or self.teacher_labels):
            raise ValueError(
                "fine-tuning takes neither start_from nor teacher_labels; remove them, "
                "or use a model's own recipe"
            )
        if not self.base and self.drop:
            raise ValueError("only a base model has classes to drop; use the finetune recipe")
        network = self.architecture
        if not self.base and network.taught:
            raise ValueError("architecture.taught is set by `teach`; remove it")
        if not self.base and (network.additions or network.dropped or network.joined):
            raise ValueError(
                "architecture.additions, dropped and joined are set by fine-tuning; "
                "remove them, or use the finetune recipe"
            )
        return self

    @classmethod
    def load(cls, recipe: str, overrides: Sequence[str] = ()) -> Recipe:
        """Read a shipped recipe by name, or a YAML file. An override looks like "batch=4"."""
        shipped = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
        path = shipped.get(recipe, Path(recipe))
        if not path.is_file():
            raise InputError(f"no recipe {recipe!r}; choose {', '.join(shipped)}, or a YAML file")
        keys = Keys(cls)
        with blame(recipe):
            in_file, overridden = keys.read_file(path), keys.read_overrides(overrides)
            try:
                loaded = cls.model_validate(keys.nested(in_file | overridden))
            except ValidationError as error:
                raise InputError(_explain(error)) from error
        return loaded.with_user_keys(overridden if recipe in shipped else in_file | overridden)


def _explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"{key} is missing; add it to the recipe"
    if problem["type"] == "value_error":  # from a validator, which gives its own remedy
        return problem["msg"].removeprefix("Value error, ")
    return f"{key}: {problem['msg']}; it is {problem['input']!r:.80}"
