"""Contact sheets: the labels of many frames at a glance."""

from __future__ import annotations

import cv2
import numpy as np

from rgbd_detector_ros.drawing.colours import box_colours
from rgbd_detector_ros.drawing.pen import Pen
from rgbd_detector_ros.frames.files import read_frame, write_picture
from rgbd_detector_training.data.drawing import draw_rles
from rgbd_detector_training.data.segmentation import usable_rle
from rgbd_detector_training.labelling.store import LabelStore

_COLUMNS, _ROWS = 6, 8
_WIDTH, _HEIGHT, _GAP = 320, 240, 3
_BACKGROUND = (30, 30, 30)
_NAME_LENGTH = 32


def write_sheets(store: LabelStore) -> None:
    """A proposal shows its score, and a reviewed box does not."""
    for stale in store.folder.glob("sheet-[0-9][0-9][0-9].jpg"):
        stale.unlink()
    frames = range(len(store.samples))
    for page, first in enumerate(frames[:: _COLUMNS * _ROWS], 1):
        tiles = [_tile(store, frame) for frame in frames[first : first + _COLUMNS * _ROWS]]
        columns = min(_COLUMNS, len(tiles))
        tiles += [np.full_like(tiles[0], _BACKGROUND)] * (-len(tiles) % columns)
        rows = [np.hstack(tiles[n : n + columns]) for n in range(0, len(tiles), columns)]
        write_picture(store.folder / f"sheet-{page:03}.jpg", np.vstack(rows))


def _tile(store: LabelStore, frame: int) -> np.ndarray:
    sample, size = store.samples[frame], store.sizes[frame]
    scale = min(_WIDTH / size[0], _HEIGHT / size[1])
    width, height = (max(1, round(scale * side)) for side in size)
    rgb = read_frame(sample.rgb).rgb
    tile = np.full((_HEIGHT + _GAP, _WIDTH + _GAP, 3), _BACKGROUND, np.uint8)
    tile[:height, :width] = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
    pen = Pen(tile)
    reviewed = store.reviewed[frame]
    state = ", reviewed" if reviewed and reviewed.issuperset(store.classes) else ""
    boxes = store.boxes[frame]
    names = [*map(store.name, boxes)]
    corners = scale * np.reshape([box.corners(size) for box in boxes], (-1, 4))
    colours = box_colours(names, corners)
    rles = [usable_rle(box.segmentation, size, sample.rgb) for box in boxes]
    draw_rles(tile[:height, :width], rles, colours)
    pen.label(sample.rgb.stem[-_NAME_LENGTH:] + state, np.array([0, len(tile)]), _BACKGROUND)
    if boxes:
        texts = [
            name if name in reviewed else f"{name} {getattr(box, 'score', 1):.0%}"
            for name, box in zip(names, boxes, strict=True)
        ]
        # The pen's line is one pixel wide on so small a picture, which is too thin to judge.
        for outset, colour in zip(corners + np.array([-1, -1, 1, 1]), colours, strict=True):
            pen.box(outset, colour)
        pen.labelled_boxes(corners, texts, colours)
    return tile
