"""Merges an editor's export into a data set, and works out what the user reviewed.

CVAT exports every frame, whether or not anyone opened it. So the export is compared with the
boxes that the editor was given, which may be an earlier round's proposals, or none.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_training.data.coco import Annotation
from rgbd_detector_training.data.image_files import FilesByName, ImageFiles
from rgbd_detector_training.data.orientation import make_upright
from rgbd_detector_training.labelling.exported_box import ExportedBox
from rgbd_detector_training.labelling.exports import Export
from rgbd_detector_training.labelling.store import LabelStore

Scope = Literal["auto", "all", "edited"]
"""Which of an export's frames the user reviewed."""

_ROUNDS_COMPARED = 10

_log = logging.getLogger(__name__)


@dataclass
class Outcome:
    edited_frames: int = 0
    reviewed_frames: int = 0
    accepted_proposals: int = 0
    deleted_proposals: int = 0


class _Comparison(NamedTuple):
    """Between the boxes that the editor was given for a frame and those that it exported."""

    given: list[Annotation]
    unchanged: list[Annotation | None]
    """For each exported box, the given box that it equals."""
    changes: list[str]
    """The class of each box that was added or deleted. A moved box is both."""


def import_export(store: LabelStore, export: Export, scope: Scope = "auto") -> Outcome:
    words = [name for part in export.parts for name in part.names().values() if name]
    own_names = store.own_names(words)
    exported = _boxes_by_frame(store, export, own_names)
    proposed = {store.name(box) for frame in exported for box in store.proposals(frame)}
    offered = set(own_names.values())
    if not export.lists_empty_classes and (unnamed := sorted(proposed - offered)):
        if scope == "all" or not offered or _keeps_a_proposal(store, exported):
            offered |= proposed
        else:
            _log_unreviewed(unnamed)
    comparisons = max(_compared_rounds(store, exported, offered), key=_similarity)
    edited_classes = {name for comparison in comparisons.values() for name in comparison.changes}

    if scope == "all" or (scope == "auto" and export.lists_only_submitted):
        everywhere = offered
    elif scope == "edited":
        everywhere = set()
    else:
        everywhere = _classes_with_given_proposals(store, comparisons)
        is_new = (
            export.digest not in store.imported_exports and export.modified > store.last_saved()
        )
        if is_new and not (edited_classes or everywhere):
            everywhere = proposed & offered  # the user's only edit was to delete every proposal
        elif lacking := sorted((proposed & offered) - everywhere):
            _log_unreviewed(lacking)

    outcome, replaced = Outcome(), 0
    for frame, comparison in comparisons.items():
        if comparison.changes:
            classes = everywhere | edited_classes | {box.name for box in exported[frame]}
        else:
            classes = everywhere
        if classes:
            replaced += _review(store, frame, classes, exported[frame], comparison, outcome)
    if replaced:
        _log.info("moved or deleted %d reviewed boxes; %s has them", replaced, store.history_folder)
    if outcome.reviewed_frames and export.digest not in store.imported_exports:
        store.imported_exports.append(export.digest)
    return outcome


def _keeps_a_proposal(store: LabelStore, exported: dict[int, list[ExportedBox]]) -> bool:
    """If so, the editor had loaded the current proposals, which come in one file."""
    return any(
        box is not None
        for frame, boxes in exported.items()
        for box in _compare(store, store.proposals(frame), boxes).unchanged
    )


def _log_unreviewed(classes: Sequence[str]) -> None:
    _log.info(
        "the export has none of the proposals of %s, so they stay unreviewed; "
        "if you deleted them all, repeat this with `--reviewed all`",
        ", ".join(classes),
    )


def _review(
    store: LabelStore,
    frame: int,
    classes: set[str],
    exported: Sequence[ExportedBox],
    comparison: _Comparison,
    outcome: Outcome,
) -> int:
    """Take the exported boxes of these classes. Returns how many reviewed boxes that replaces."""
    newly_reviewed = classes - store.reviewed[frame]
    pairs = [
        (unchanged, box)
        for unchanged, box in zip(comparison.unchanged, exported, strict=True)
        if box.name in classes
    ]
    accepted_masks = [
        given for given, box in pairs if given and given.has_proposed_mask and box.rle
    ]
    if not (newly_reviewed or comparison.changes or accepted_masks):
        return 0
    missing = [box for box in comparison.given if box not in comparison.unchanged]
    boxes = [
        unchanged or box.add_mask(store.new_box(frame, box.name, box.corners, box.crowd), missing)
        for unchanged, box in pairs
    ]
    outcome.reviewed_frames += 1
    outcome.edited_frames += bool(comparison.changes)
    outcome.accepted_proposals += sum(
        box.is_proposal and store.name(box) in newly_reviewed for box in boxes
    )
    boxes += [box for box in store.boxes[frame] if store.name(box) not in classes]
    outcome.deleted_proposals += sum(box not in boxes for box in store.proposals(frame))
    replaced = sum(box not in boxes for box in store.reviewed_boxes(frame))
    store.boxes[frame] = [
        box.with_mask(box.segmentation) if box in accepted_masks else box for box in boxes
    ]
    store.mark_reviewed(frame, classes)
    return replaced


def _boxes_by_frame(
    store: LabelStore, export: Export, own_names: Mapping[str, str]
) -> dict[int, list[ExportedBox]]:
    files = FilesByName(sample.rgb for sample in store.samples)
    frame_numbers = {sample.rgb: frame for frame, sample in enumerate(store.samples)}
    exported: dict[int, list[ExportedBox]] = {}
    for part in export.parts:
        paths = []
        for image in part.images:
            if (path := files.find(image.file_name)) is None:
                raise InputError(
                    f"{image.file_name} is not in {store.path}; export that set's task"
                )
            paths.append(path)
        make_upright(part, [ImageFiles(path, None, None) for path in paths])
        names, by_image = part.names(), part.by_image()
        for image, path in zip(part.images, paths, strict=True):
            if (frame := frame_numbers[path]) in exported:
                raise InputError(f"{path.name} is in it twice; export one annotation per image")
            image.check_size(size := store.sizes[frame])
            with blame(image.file_name):
                exported[frame] = [
                    ExportedBox.of(own_names[names[box.category_id]], box, size, image.file_name)
                    for box in by_image[image.id]
                ]
    return exported


def _compared_rounds(
    store: LabelStore, exported: dict[int, list[ExportedBox]], offered: Collection[str]
) -> Iterator[dict[int, _Comparison]]:
    """The export against the current proposals, against earlier ones, and against none."""
    no_proposals: list[list[Annotation]] = [[]] * len(store.samples)
    for version in (store.boxes, *store.earlier_versions(_ROUNDS_COMPARED), no_proposals):
        comparisons = {}
        for frame, boxes in exported.items():
            given = store.reviewed_boxes(frame) + [
                box
                for box in version[frame]
                if box.is_proposal and store.name(box) not in store.reviewed[frame]
            ]
            given = [box for box in given if store.name(box) in offered]
            comparisons[frame] = _compare(store, given, boxes)
        yield comparisons


def _compare(
    store: LabelStore, given: list[Annotation], exported: Sequence[ExportedBox]
) -> _Comparison:
    unmatched = [(store.name(box), box) for box in given]
    unchanged: list[Annotation | None] = []
    added = []
    for box in exported:
        matches = (
            index
            for index, (name, original) in enumerate(unmatched)
            if name == box.name and box.has_shape_of(original)
        )
        if (match := next(matches, None)) is None:
            added.append(box.name)
        unchanged.append(None if match is None else unmatched.pop(match)[1])
    return _Comparison(given, unchanged, added + [name for name, _ in unmatched])


def _similarity(comparisons: dict[int, _Comparison]) -> tuple[int, int]:
    """Greater where more boxes are unchanged, and then where fewer changed."""
    frames = comparisons.values()
    unchanged = sum(box is not None for frame in frames for box in frame.unchanged)
    return unchanged, -sum(len(frame.changes) for frame in frames)


def _classes_with_given_proposals(
    store: LabelStore, comparisons: dict[int, _Comparison]
) -> set[str]:
    given = ((frame, store.name(box)) for frame in comparisons for box in comparisons[frame].given)
    return {name for frame, name in given if name not in store.reviewed[frame]}
