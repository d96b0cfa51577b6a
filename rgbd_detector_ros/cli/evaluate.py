"""`rgbd-detector evaluate`."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from rgbd_detector_ros.cli import options
from rgbd_detector_ros.cli.tables import print_table
from rgbd_detector_ros.defaults import MODEL, SCORE_THRESHOLD
from rgbd_detector_ros.errors import blame

if TYPE_CHECKING:
    from rgbd_detector_training.evaluation.scores import Scores


def evaluate(
    annotations: Annotated[
        Path,
        Argument(help="A label file, or a data set's folder for its validation or test subset."),
    ],
    depth: Annotated[bool, Option(help="Give the detector the depth images.")] = True,
    report: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write DIR/index.html, with curves and the worst mistakes."),
    ] = None,
    prompts: options.Prompts = None,
    as_json: options.Json = False,
    model: options.Model = MODEL,
    device: options.Device = "auto",
    engine: options.Engine = "auto",
    precision: options.Precision = "auto",
    threads: options.Threads = 0,
) -> None:
    """Measure a model's average precision of boxes and masks on reviewed labels, in percent."""
    from rgbd_detector_ros import Detector
    from rgbd_detector_training.data.dataset import load_evaluation_set
    from rgbd_detector_training.evaluation import scores as evaluation
    from rgbd_detector_training.evaluation.report import folder, page

    words = options.prompt_names(prompts)
    dataset = load_evaluation_set(annotations)
    with blame(annotations):
        dataset.check_reviewed()
    if report:
        folder.prepare(report)
    detector = Detector.load(
        model, device, prompts=words, engine=engine, precision=precision, threads=threads
    )
    evaluator = evaluation.detect_all(detector, dataset if depth else dataset.without_depth())
    scores = evaluator.scores()
    if as_json:
        print(json.dumps(scores.as_json()))
    else:
        print_scores(scores)
    if report:
        written = folder.write(report, page.render(evaluator, annotations.name, model))
        print(f"wrote {written}", file=sys.stderr)


def print_scores(scores: Scores) -> None:
    columns = {
        "AP50": _column(scores.per_class, scores.ap50, ".1f"),
        "AP50:95": _column(scores.per_class_ap, scores.ap, ".1f"),
        "boxes": _column(scores.boxes_per_class, scores.usage.boxes, "d"),
    }
    if masks := scores.masks_per_class:
        columns |= {
            "mask AP50": _column(scores.per_class_mask_ap50, scores.mask_ap50, ".1f"),
            "mask AP50:95": _column(scores.per_class_mask_ap, scores.mask_ap, ".1f"),
            "masks": _column(masks, sum(masks.values()), "d"),
        }
    print_table(
        ("class", *columns),
        [
            (
                "mean" if name is None else name,
                *(cells.get(name, "-") for cells in columns.values()),
            )
            for name in (*scores.boxes_per_class, None)
        ],
    )
    print(f"the score {scores.usage}")
    print(
        f"at the default threshold of {SCORE_THRESHOLD}: "
        f"precision {scores.precision:.0f}%, recall {scores.recall:.0f}%"
        + ("" if scores.mask_iou is None else f", mask IoU {scores.mask_iou:.2f}")
    )


def _column(
    per_class: Mapping[str, float], overall: float | None, form: str
) -> dict[str | None, str]:
    """The cells by class, and the last row's under None."""
    return {name: format(value, form) for name, value in (*per_class.items(), (None, overall))}
