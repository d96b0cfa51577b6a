"""`rgbd-detector label`."""

from __future__ import annotations

import logging
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from rgbd_detector_ros.cli import options
from rgbd_detector_ros.cli.tables import print_table
from rgbd_detector_ros.defaults import MODEL
from rgbd_detector_ros.errors import blame

if TYPE_CHECKING:
    from rgbd_detector_ros.inference.prompts import Way
    from rgbd_detector_training.labelling.importing import Scope
    from rgbd_detector_training.labelling.store import LabelStore

_log = logging.getLogger(__name__)


def label(
    data: Annotated[Path, Argument(help="A data set's folder, or its label file.")],
    export: Annotated[
        Path | None,
        Option("--from", help="Import CVAT's or Label Studio's COCO export, zipped or not."),
    ] = None,
    reviewed: Annotated[
        Literal["auto", "all", "edited"],
        Option(help="Which frames you reviewed: of the export if one is given, else of the set."),
    ] = "auto",
    classes: Annotated[list[str] | None, Option(help="The classes to look for.")] = None,
    prompts: options.Prompts = None,
    teacher: Annotated[
        bool, Option("--teacher", help="Use OWL-ViT, which is slow, for every class.")
    ] = False,
    propose: Annotated[bool, Option(help="Propose boxes in the unreviewed frames.")] = True,
    score_threshold: Annotated[
        float | None, Option(min=0, max=1, help="The lowest score of a proposal.")
    ] = None,
    model: options.Model = MODEL,
    device: options.Device = "auto",
) -> None:
    """Propose boxes and masks, from words or a few drawn boxes, and exchange them with editors."""
    from rgbd_detector_ros.vocabulary import all_names
    from rgbd_detector_training.labelling.editors import write_for_editors
    from rgbd_detector_training.labelling.sheet import write_sheets
    from rgbd_detector_training.labelling.store import LabelStore

    if not propose and (teacher or score_threshold is not None or model != MODEL):
        _log.warning("--teacher, --model and --score-threshold have no effect with --no-propose")

    asked = options.prompt_names(prompts)
    words = options.names(classes) + asked
    store = LabelStore(data)
    if export:
        _import(store, export, reviewed)
    wanted = [*store.own_names(words).values()]
    if not export and reviewed == "all":
        for frame in range(len(store.samples)):
            store.mark_reviewed(frame, wanted or store.classes)
    elif not export and reviewed == "edited":
        store.reopen_unedited(wanted or store.classes)
    changed = store.save()

    if propose:
        from rgbd_detector_training.engine.interrupt import exit_on_ctrl_c
        from rgbd_detector_training.labelling import proposing

        with exit_on_ctrl_c():
            if teacher or asked:
                way: Way = "owlvit" if teacher else "auto"
                words = words or [*all_names()]
                proposing.propose_by_prompts(store, model, words, way, score_threshold, device)
            else:
                proposing.propose_by_model(store, model, wanted, score_threshold, device)
        changed |= store.save()

    write_for_editors(store, sorted({*store.classes, *wanted}))
    write_sheets(store)
    _print_counts(store)
    print(f"wrote {store.path}" if changed else "the labels are unchanged")
    print(f"wrote the contact sheets and the editors' files in {store.folder}")


def _import(store: LabelStore, path: Path, scope: Scope) -> None:
    from rgbd_detector_training.labelling.exports import Export
    from rgbd_detector_training.labelling.importing import import_export

    export = Export.read(path)
    with blame(path):
        outcome = import_export(store, export, scope)
    print(
        f"{path} changes {outcome.edited_frames} frames and marks {outcome.reviewed_frames} as "
        f"reviewed; it accepts {outcome.accepted_proposals} proposals and "
        f"replaces or deletes {outcome.deleted_proposals}"
    )


def _print_counts(store: LabelStore) -> None:
    frames = range(len(store.samples))
    reviewed_frames = Counter(name for classes in store.reviewed for name in classes)
    reviewed = Counter(store.name(box) for n in frames for box in store.reviewed_boxes(n))
    proposed = Counter(store.name(box) for n in frames for box in store.proposals(n))
    rows = [
        (
            name,
            f"{reviewed_frames[name]} of {len(frames)}",
            str(reviewed[name]),
            str(proposed[name]),
        )
        for name in store.classes
    ]
    if rows:
        print_table(("class", "reviewed frames", "reviewed boxes", "proposed boxes"), rows)
