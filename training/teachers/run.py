"""Runs the teachers over a data set. Each image's result is cached, so a stopped run resumes."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from safetensors.numpy import load_file, save_file
from torch import Tensor
from tqdm import tqdm
from transformers.utils import logging as transformers_logging

from rgbd_detector_ros.cache import cached_folder, evict, file_hash
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.owlvit import published
from rgbd_detector_ros.inference.owlvit.regions import Regions
from rgbd_detector_ros.inference.quantization import HAS_VNNI
from rgbd_detector_ros.vocabulary import all_names, names_of_label
from rgbd_detector_training.teachers import owlvit, sam
from rgbd_detector_training.teachers.labels import CONFIDENT, ImageLabels, TeacherLabels
from rgbd_detector_training.teachers.outline import encode_outline
from rgbd_detector_training.teachers.selection import Selector
from rgbd_detector_training.teachers.sources import SourceImage, find_sources

_CACHE = "teachers"
_CACHE_BYTES = 10 * 2**30
_MODELS = (f"{published.MODEL}@{published.REVISION}", f"{sam.MODEL}@{sam.REVISION}")
_log = logging.getLogger(__name__)


def run_teachers(
    data: Path,
    out: Path,
    classes: Sequence[str] = (),
    limit: int | None = None,
    masks: int | None = None,
) -> TeacherLabels:
    """Add the first `limit` images to `out`, with masks in the first `masks` of them."""
    images, labels = find_sources(data)[:limit], _open_labels(out, classes)
    teachers = Teachers(labels.classes)
    out.parent.mkdir(parents=True, exist_ok=True)
    labels.save(out)  # so that a path that cannot be written fails now, and not hours later
    try:
        for index, image in enumerate(tqdm(images, "teachers", unit="image")):
            found = labels.images.get(image.file_name)
            if found is None or found.fingerprint != image.fingerprint():
                found = teachers.find_objects(image)
            if found.outlines is None and (masks is None or index < masks):
                found = teachers.add_outlines(image, found)
            labels.images[image.file_name] = found
    finally:
        labels.save(out)
    evict(_CACHE, _CACHE_BYTES)
    return labels


def _open_labels(out: Path, classes: Sequence[str]) -> TeacherLabels:
    names = tuple(sorted({name for word in classes for name in names_of_label(word)}))
    if not out.exists():
        return TeacherLabels(model_labelled_by=_MODELS, classes=names or all_names())
    labels = TeacherLabels.load(out)
    if names and names != labels.classes:
        raise InputError(f"{out} was made for other classes; leave them out, or name a new file")
    _log.info("extending %s, which has %d images", out, len(labels.images))
    return labels


class Teachers:
    """Each model is loaded when it is first needed."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.selector = Selector(classes)
        # They warn that SAM's video parts go unused, and draw a bar for each file.
        transformers_logging.set_verbosity_error()
        transformers_logging.disable_progress_bar()

    def regions(self, image: SourceImage) -> tuple[Tensor, Tensor]:
        """OWL-ViT's boxes in fractions of the image, and their logits for `selector.names`."""
        regions = self.cached_regions(image)
        return torch.tensor(regions.boxes), regions.logits(self._text)

    def cached_regions(self, image: SourceImage) -> Regions:
        def store(folder: Path) -> None:
            save_file(self._owlvit.regions(image.rgb())._asdict(), folder / "regions.safetensors")

        key = (published.REVISION, HAS_VNNI, file_hash(image.path))
        folder = cached_folder(_CACHE, key, store)
        return Regions(**load_file(folder / "regions.safetensors"))

    def find_objects(self, image: SourceImage) -> ImageLabels:
        return ImageLabels(
            size=image.size(),
            fingerprint=image.fingerprint(),
            left_to_people=image.labelled_classes,
            objects=self.selector.select(*self.regions(image), image),
        )

    def add_outlines(self, image: SourceImage, found: ImageLabels) -> ImageLabels:
        boxes = [given.box for given in image.given if given.needs_mask]
        boxes += [box for _, score, box in found.objects if score >= CONFIDENT]

        def store(folder: Path) -> None:
            masks = self._sam.masks(image.rgb(), boxes) if boxes else ()
            (folder / "outlines.json").write_text(json.dumps([*map(encode_outline, masks)]))

        key = (sam.REVISION, sam.SIZE, HAS_VNNI, file_hash(image.path), boxes)
        outlines = json.loads((cached_folder(_CACHE, key, store) / "outlines.json").read_bytes())
        return ImageLabels(**dict(found) | {"outlines": [*zip(boxes, outlines, strict=True)]})

    # Without VNNI, int8 is slower, and its sums overflow.
    @cached_property
    def _owlvit(self) -> owlvit.OwlVit:
        return owlvit.OwlVit.published(int8=HAS_VNNI)

    @cached_property
    def _sam(self) -> sam.Sam:
        return sam.Sam.published(int8=HAS_VNNI)

    @cached_property
    def _text(self) -> Tensor:
        return self._owlvit.embed_text(self.selector.phrases)
