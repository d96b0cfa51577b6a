"""A recipe: everything that decides a training's result, apart from the data."""

from __future__ import annotations

from pathlib import Path

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.networks.architecture import Architecture


class Schedule(BaseModel):
    """A short warm-up, then cosine decay. Zero epochs skip the phase."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    epochs: NonNegativeInt
    learning_rate: PositiveFloat
    weight_decay: float = Field(0.2, ge=0)


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    architecture: Architecture = Architecture()
    seed: NonNegativeInt = 0
    validation: float = Field(0.15, ge=0, le=0.5)
    """The share of frames held out."""
    views: PositiveInt
    """Augmented copies of each frame whose colour features are cached."""
    batch: PositiveInt = 8
    feature_dropout: float = Field(0.1, ge=0, lt=1)
    depth_dropout: float = Field(0.2, ge=0, le=1)
    """The share of frames that lose their depth in the detection phase."""
    transfer: Schedule
    detection: Schedule

    @classmethod
    def load(cls, recipe: str, overrides: list[str] | None = None) -> Recipe:
        """A shipped recipe by name, or a YAML file; overrides read like "detection.epochs=5"."""
        shipped = {path.stem: path for path in Path(__file__).with_name("recipes").glob("*.yaml")}
        path = shipped.get(recipe, Path(recipe))
        if not path.is_file():
            raise InputError(f"no recipe {recipe!r}; choose {', '.join(shipped)}, or a YAML file")
        try:
            fields = yaml.safe_load(path.read_bytes())
            for override in overrides or ():
                _override(fields, override)
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(f"{recipe}: {_explain(error)}") from error
        except (yaml.YAMLError, AttributeError, TypeError) as error:
            raise InputError(f"{recipe}: not YAML of keys and values ({error})") from error


def _override(fields: dict, override: str) -> None:
    key, equals, value = override.partition("=")
    if not equals:
        raise InputError(f"{override!r} has no value; write it as KEY=VALUE")
    *sections, name = key.strip().split(".")
    for section in sections:
        fields = fields.setdefault(section, {})
    fields[name] = yaml.safe_load(value)


def _explain(error: ValidationError) -> str:
    problem = max(error.errors(), key=lambda each: each["type"] == "extra_forbidden")
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{where}: {problem['msg']}"
    nested = Architecture if where.startswith("architecture.") else Schedule
    section = nested if "." in where else Recipe
    return f"no key {where}; choose from {', '.join(section.model_fields)}"
