"""Writes the files that CVAT and Label Studio import."""

from __future__ import annotations

import hashlib
import json
import logging
import os
from urllib.parse import quote
from xml.etree import ElementTree

from rgbd_detector_ros.storage import write_whole
from rgbd_detector_training.data.coco import Annotation
from rgbd_detector_training.labelling.store import LabelStore

_CHECKSUMS = ".written.sha256"
_INTERFACE = "label_studio.xml"

_log = logging.getLogger(__name__)


def write_for_editors(store: LabelStore, classes: list[str]) -> None:
    """`classes` are the labels that the editors offer. A file that a user has edited is kept."""
    contents = {
        "cvat.json": _cvat_boxes(store, with_masks=False),
        "cvat_masks.json": _cvat_boxes(store, with_masks=True),
        "cvat_labels.json": [{"name": name, "type": "any", "attributes": []} for name in classes],
        "label_studio.json": [_label_studio_task(store, n) for n in range(len(store.samples))],
    }
    files = {name: json.dumps(content).encode() for name, content in contents.items()}
    files[_INTERFACE] = _label_studio_interface(classes)

    store.history_folder.mkdir(parents=True, exist_ok=True)
    record = store.folder / _CHECKSUMS
    written = set(record.read_bytes().split()) if record.exists() else None
    # Recorded first, so that no file of a killed run is later taken for a user's.
    write_whole(record, b"\n".join(sorted({*(written or ()), *map(_checksum, files.values())})))
    for name, content in files.items():
        path = store.folder / name
        old = path.read_bytes() if path.exists() else content
        if old != content and _checksum(old) not in (written or ()):
            if written is None and name != _INTERFACE:
                # Without checksums nothing says that it was edited, and stale boxes do harm.
                write_whole(store.history_folder / f"{_checksum(old)[:8].decode()}-{name}", old)
            else:
                edited, path = path, path.with_suffix(f".new{path.suffix}")
                _log.warning("%s was edited and is kept; the new version is %s", edited, path.name)
        write_whole(path, content)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _cvat_boxes(store: LabelStore, with_masks: bool) -> dict:
    """CVAT matches bare file names wherever the images came from. It has no category 0.

    It shows an annotation that has a mask as that mask alone, without the box.
    """
    ids = {name: number for number, name in enumerate(store.classes, 1)}
    boxes = [(frame, box) for frame, boxes in enumerate(store.boxes) for box in boxes]
    names = [sample.rgb.name for sample in store.samples]
    if len(set(names)) < len(names):
        names = [os.path.relpath(sample.rgb, store.root) for sample in store.samples]
    frames = enumerate(zip(names, store.sizes, strict=True), 1)
    return {
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "images": [
            {"id": number, "file_name": name, "width": width, "height": height}
            for number, (name, (width, height)) in frames
        ],
        "annotations": [
            {
                "id": number,
                "image_id": frame + 1,
                "category_id": ids[store.name(box)],
                "bbox": _xywh(store, frame, box),
                "iscrowd": 0,
                "segmentation": (with_masks and box.segmentation) or [],
                "attributes": {"source": "auto" if box.is_proposal else "manual"},
            }
            for number, (frame, box) in enumerate(boxes, 1)
        ],
    }


def _label_studio_task(store: LabelStore, frame: int) -> dict:
    """The boxes are predictions, so that an export has only the tasks that a user submitted."""
    width, height = store.sizes[frame]
    regions = []
    for number, box in enumerate(store.boxes[frame]):
        x, y, w, h = (100 * pixels for pixels in _xywh(store, frame, box))
        value = {"x": x / width, "y": y / height, "width": w / width, "height": h / height}
        regions.append(
            {
                "id": f"box{number}",
                "type": "rectanglelabels",
                "from_name": "label",
                "to_name": "image",
                "original_width": width,
                "original_height": height,
                "value": {**value, "rotation": 0, "rectanglelabels": [store.name(box)]},
            }
        )
    image = quote(os.path.relpath(store.samples[frame].rgb, store.root))
    return {
        "data": {"image": f"/data/local-files/?d={image}"},
        "predictions": [{"model_version": "rgbd-detector", "result": regions}],
    }


def _label_studio_interface(classes: list[str]) -> bytes:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image")
    labels = ElementTree.SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in classes:
        ElementTree.SubElement(labels, "Label", value=name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "utf-8")


def _xywh(store: LabelStore, frame: int, box: Annotation) -> list[float]:
    left, top, right, bottom = box.corners(store.sizes[frame]).tolist()
    return [left, top, right - left, bottom - top]
