"""COCO JSON, as this package writes it and as CVAT, Label Studio and Roboflow export it."""

from __future__ import annotations

import json
import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    FiniteFloat,
    ValidationError,
    field_validator,
    model_validator,
)

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.names import class_name

LABEL_STUDIO = "Label Studio"
"""The `info.contributor` of Label Studio's exports."""
UNMOVED_PIXELS = 0.51
"""A box that differs by less was rounded by a tool, and not moved by a person."""


class _Entry(BaseModel):
    # Unknown keys are kept, so that a rewritten file loses nothing.
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)


class Image(_Entry):
    id: int
    file_name: str
    width: int | None = None
    height: int | None = None
    depth_file_name: str | None = None
    camera_file_name: str | None = None
    checked: list[str] | None = None
    """The classes that a person has reviewed in this image."""
    upright: bool = False
    """The boxes are known to be in the pixels of the image after its EXIF rotation."""

    def check_size(self, size: tuple[int, int]) -> None:
        if self.width and self.height and (self.width, self.height) != size:
            raise InputError(
                f"{self.file_name} was labelled at {self.width}x{self.height} but is "
                f"{size[0]}x{size[1]}; export the labels without resizing or rotating the images"
            )


class Annotation(_Entry):
    image_id: int
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: int = 0
    segmentation: Any = None
    attributes: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _bound_polygons(cls, entry: Any) -> Any:
        """Some segmentation tools write polygons and no box."""
        if isinstance(entry, dict) and not entry.get("bbox"):
            polygons = entry.get("segmentation")
            if polygons and isinstance(polygons, list):
                return entry | {"bbox": bounding_box(np.hstack(polygons).astype(str).astype(float))}
        return entry

    @field_validator("attributes")
    @classmethod
    def _check_rotation(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        rotation = attributes.get("rotation") or 0
        if not isinstance(rotation, int | float) or not math.isfinite(rotation):
            raise ValueError("rotation must be a number of degrees")
        return attributes

    @property
    def crowd(self) -> bool:
        """CVAT sets `iscrowd` on every mask. Its annotations have an `occluded` attribute."""
        return bool(self.iscrowd) and not ("occluded" in self.attributes and self.segmentation)

    @property
    def is_from_model(self) -> bool:
        """Any one mark will do, since tools drop the keys that they do not know."""
        marked = hasattr(self, "proposed") or hasattr(self, "proposed_by")
        return marked or self.attributes.get("model_labelled") is True

    @property
    def is_proposal(self) -> bool:
        """True for a model's box, unless `proposed` shows that it was moved or renamed since."""
        if (edits := self._edits()) is None:
            return self.is_from_model
        return not edits

    @property
    def has_proposed_mask(self) -> bool:
        """True for a model's mask that nobody has accepted or edited."""
        marked = getattr(self, "proposed_mask", None)
        return marked is not None and marked == _checksum(self.segmentation)

    @property
    def has_stale_mask(self) -> bool:
        """Whether the box was moved in the file, away from the mask that was proposed with it."""
        return self.has_proposed_mask and "moved" in (self._edits() or ())

    @property
    def reviewed_mask(self) -> Any:
        """Accepting a box in an editor that shows no mask does not review the mask."""
        return None if self.has_proposed_mask else self.segmentation

    def with_mask(self, segmentation: Any, proposed: bool = False) -> Annotation:
        fields = self.model_dump(exclude_unset=True, exclude={"proposed_mask"})
        mark = {"proposed_mask": _checksum(segmentation)} if proposed and segmentation else {}
        return Annotation(**fields | mark | {"segmentation": segmentation or []})

    def as_proposal(self, by: str, score: float) -> Annotation:
        marks = {
            "score": round(score, 3),
            "proposed_by": by,
            "proposed": [self.category_id, *self.bbox],
        }
        return self.model_copy(update={"attributes": {"model_labelled": True}, **marks})

    def corners(self, size: tuple[int, int]) -> np.ndarray:
        """The axis-aligned box as xyxy, clipped to an image of this size."""
        left, top, width, height = self.bbox
        rotation = math.radians(self.attributes.get("rotation") or 0)
        cos, sin = abs(math.cos(rotation)), abs(math.sin(rotation))
        half = np.array([width * cos + height * sin, width * sin + height * cos]) / 2
        centre = np.array([left + width / 2, top + height / 2])
        corners = np.hstack([centre - half, centre + half]).clip(0, size * 2)
        if min(corners[2:] - corners[:2]) <= 0:
            raise InputError(f"the box {self.bbox} lies outside its image; correct or remove it")
        return corners

    def _edits(self) -> set[str] | None:
        """What has happened to the box since it was proposed; None if `proposed` cannot tell."""
        match getattr(self, "proposed", None):
            case [category_id, *bbox] if len(bbox) == 4 and all(map(_is_number, bbox)):
                shift = max(abs(now - then) for now, then in zip(self.bbox, bbox, strict=True))
                edits = {
                    "renamed": category_id != self.category_id,
                    "moved": shift >= UNMOVED_PIXELS,
                }
                return {edit for edit, happened in edits.items() if happened}
        return None


class Category(_Entry):
    id: int
    name: str
    supercategory: str | None = None


class Coco(_Entry):
    images: list[Image]
    annotations: list[Annotation]
    categories: list[Category]
    info: Any = None
    imported_exports: list[str] = []
    """The SHA-256 of each editor's export that `label --from` has imported."""

    @classmethod
    def parse(cls, text: str) -> Coco:
        with explained("export it as COCO JSON"):
            coco = cls.model_validate_json(text)
        coco._check()
        return coco

    @property
    def is_from_label_studio(self) -> bool:
        return isinstance(self.info, dict) and self.info.get("contributor") == LABEL_STUDIO

    def names(self) -> dict[int, str]:
        """Class names by category id, without the unused parent category that Roboflow adds."""
        used = {box.category_id for box in self.annotations}
        return {
            category.id: class_name(category.name)
            for category in self.categories
            if category.id in used or (category.id, category.supercategory) != (0, "none")
        }

    def by_image(self) -> dict[int, list[Annotation]]:
        grouped = defaultdict(list)
        for annotation in self.annotations:
            grouped[annotation.image_id].append(annotation)
        return grouped

    def _check(self) -> None:
        image_ids, names = {image.id for image in self.images}, self.names()
        if len(image_ids) < len(self.images):
            raise InputError("two images have the same id; give each its own")
        if len({category.id for category in self.categories}) < len(self.categories):
            raise InputError("two categories have the same id; give each its own")
        for index, box in enumerate(self.annotations):
            with blame(f"annotations.{index}"):
                if box.image_id not in image_ids:
                    raise InputError(f"no image has id {box.image_id}; correct or remove the entry")
                if not names.get(box.category_id):
                    raise InputError(f"no category has id {box.category_id} and a name; add it")
                if min(box.bbox[2:]) <= 0:
                    raise InputError(f"the box {box.bbox} has no size; correct or remove the entry")
                if _is_normalised(box):
                    raise InputError(
                        f"the box {box.bbox} is in fractions of the image, not in pixels; "
                        "multiply the boxes by the image's width and height"
                    )


def decode(content: bytes) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeError as error:
        raise InputError("not UTF-8 text; save it as UTF-8") from error


@contextmanager
def explained(remedy: str) -> Iterator[None]:
    """Turn pydantic's error into an InputError that names the first bad entry."""
    try:
        yield
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(f"{where}: {first['msg']}; {remedy}") from error


def bounding_box(points: Sequence[Any] | np.ndarray) -> tuple[float, float, float, float]:
    """COCO's left, top, width and height around points that are given as x, y, x, y..."""
    xy = np.reshape(points, (-1, 2))
    left, top = xy.min(0).tolist()
    right, bottom = xy.max(0).tolist()
    return left, top, right - left, bottom - top


def _checksum(segmentation: Any) -> int | None:
    if not isinstance(segmentation, dict):
        return None
    return zlib.crc32(str(segmentation.get("counts")).encode())


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)


def _is_normalised(box: Annotation) -> bool:
    """No person draws a box that is smaller than a pixel and lies in the top left pixel."""
    return max(map(abs, box.bbox)) <= 1.01 and box.bbox != (0, 0, 1, 1) and not box.is_proposal
