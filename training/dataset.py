"""A labelled data set: COCO JSON, colour, optional 16-bit depth, and camera.json."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from pycocotools import mask
from pydantic import BaseModel, FiniteFloat, ValidationError

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.files import read_frame
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.names import class_name

_VALIDATION_BLOCKS = 10


class _Image(BaseModel):
    id: int
    file_name: str
    depth_file_name: str | None = None
    camera_file_name: str | None = None


class _Annotation(BaseModel):
    image_id: int
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False
    segmentation: Any = None


class _Category(BaseModel):
    id: int
    name: str


class _CocoFile(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


@dataclass(frozen=True, eq=False)
class Sample:
    rgb: Path
    depth: Path | None
    camera: Camera | None
    boxes: np.ndarray
    """[N, 4] xyxy in pixels."""
    labels: np.ndarray
    """[N] indices into the data set's classes."""
    crowd: np.ndarray
    """[N] true for a box that counts neither as a hit nor as a miss."""
    segmentations: tuple[Any, ...] = ()

    def frame(self) -> Frame:
        return read_frame(self.rgb, self.depth, self.camera)

    def masks(self) -> list[np.ndarray]:
        """Each box's instance mask."""
        encoded = [each for each in self.segmentations if isinstance(each, dict)]
        if sum(isinstance(each.get("counts"), str) for each in encoded) < len(self.boxes):
            raise InputError(f"{self.rgb}: a box has no mask; give each one as compressed RLE")
        return [mask.decode(each) > 0 for each in encoded]


@dataclass(frozen=True, eq=False)
class Dataset:
    classes: tuple[str, ...]
    samples: tuple[Sample, ...]

    @classmethod
    def load(cls, annotations: Path) -> Dataset:
        """Read ROOT/annotations/NAME.json or ROOT/NAME.json; file names are relative to ROOT."""
        folder = annotations.absolute().parent
        root = folder.parent if folder.name == "annotations" else folder
        with blame(annotations):
            return cls._from_coco(_parse(annotations), root)

    @classmethod
    def _from_coco(cls, coco: _CocoFile, root: Path) -> Dataset:
        names = {category.id: class_name(category.name) for category in coco.categories}
        classes = tuple(dict.fromkeys(names.values()))
        by_image = _group_by_image(coco)
        depths = _depth_files(coco, root)
        load_camera = cache(Camera.load)
        samples = []
        for image, depth in zip(coco.images, depths, strict=True):
            camera = load_camera(_camera_file(image, root)) if depth else None
            labelled = by_image[image.id]
            boxes = np.array([each.bbox for each in labelled], np.float32).reshape(-1, 4)
            boxes[:, 2:] += boxes[:, :2]
            labels = np.array([classes.index(names[each.category_id]) for each in labelled], int)
            crowd = np.array([each.iscrowd for each in labelled], bool)
            rgb, masks = _existing(root, image.file_name), (each.segmentation for each in labelled)
            samples.append(Sample(rgb, depth, camera, boxes, labels, crowd, tuple(masks)))
        return cls(classes, tuple(samples))

    @property
    def has_depth(self) -> bool:
        return any(sample.depth for sample in self.samples)

    def subset(self, indices: np.ndarray) -> Dataset:
        return replace(self, samples=tuple(self.samples[index] for index in indices))

    def without_depth(self) -> Dataset:
        return replace(self, samples=tuple(replace(each, depth=None) for each in self.samples))

    def split(self, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Indices for training and for validation.

        Validation takes evenly spaced runs of frames, since neighbours show the same room.
        """
        by_name = np.argsort([str(sample.rgb) for sample in self.samples], kind="stable")
        held_out = round(share * len(by_name))
        stretches = np.array_split(by_name, _VALIDATION_BLOCKS)
        lengths = map(len, np.array_split(np.arange(held_out), _VALIDATION_BLOCKS))
        runs = [each[len(each) - length :] for each, length in zip(stretches, lengths, strict=True)]
        validation = np.sort(np.concatenate(runs))
        return np.setdiff1d(by_name, validation), validation


def load_training_set(data: Path) -> Dataset:
    """From the file itself, or the only file in a data set's folder with "train" in its name."""
    if not data.is_dir():
        return Dataset.load(data)
    candidates = sorted([*data.glob("annotations/*train*.json"), *data.glob("*train*.json")])
    if len(candidates) != 1:
        listed = " or ".join(map(str, candidates)) or "a COCO JSON file"
        raise InputError(f"{data} has {len(candidates)} training files; name {listed}")
    return Dataset.load(candidates[0])


def _parse(path: Path) -> _CocoFile:
    if not path.is_file():
        raise InputError("no such file; give the data set's COCO JSON")
    try:
        coco = _CocoFile.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(f"{where}: {first['msg']}; export it as COCO JSON") from error
    except UnicodeError as error:
        raise InputError("not UTF-8 text; export it as COCO JSON") from error
    if not coco.annotations:
        raise InputError("no boxes; label some images first")
    return coco


def _group_by_image(coco: _CocoFile) -> dict[int, list[_Annotation]]:
    images, categories = {each.id for each in coco.images}, {each.id for each in coco.categories}
    if len(images) < len(coco.images):
        raise InputError("two images have the same id; give each its own")
    by_image = defaultdict(list)
    for index, annotation in enumerate(coco.annotations):
        with blame(f"annotations.{index}"):
            if annotation.image_id not in images:
                raise InputError(f"no image has id {annotation.image_id}; mend or remove the entry")
            if annotation.category_id not in categories:
                raise InputError(f"no category has id {annotation.category_id}; add it")
            if min(annotation.bbox[2:]) <= 0:
                raise InputError(f"the box {annotation.bbox} has no size; mend or remove the entry")
        by_image[annotation.image_id].append(annotation)
    return by_image


def _depth_files(coco: _CocoFile, root: Path) -> list[Path | None]:
    """Labelling tools drop `depth_file_name`, so depth/ is also searched by the image's stem."""
    by_stem = {path.stem: path for path in root.glob("depth/*")}
    return [
        _existing(root, image.depth_file_name)
        if image.depth_file_name
        else by_stem.get(PureWindowsPath(image.file_name).stem)
        for image in coco.images
    ]


def _camera_file(image: _Image, root: Path) -> Path:
    """Labelling tools drop `camera_file_name` too, so the image's stem may start with it."""
    by_stem = root / "cameras" / f"{PureWindowsPath(image.file_name).stem.rpartition('_')[0]}.json"
    if image.camera_file_name is None and by_stem.is_file():
        return by_stem
    return _existing(root, image.camera_file_name or "camera.json")


def _existing(root: Path, name: str) -> Path:
    path = root / name.replace("\\", "/")
    if not path.is_file():
        raise InputError(f"{path} is missing; file names are relative to {root}")
    return path
