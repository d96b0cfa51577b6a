"""`rgbd-detector label`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rgbd_detector_ros.cli import options
from rgbd_detector_ros.cli.tables import print_table
from rgbd_detector_ros.defaults import MODEL
from rgbd_detector_ros.errors import blame


def label(
    data: Annotated[Path, Argument(help="A data set's folder, or its COCO JSON.")],
    export: Annotated[
        Path | None,
        Option("--from", help="Take back CVAT's or Label Studio's COCO export, zipped or not."),
    ] = None,
    classes: Annotated[list[str] | None, Option(help="The classes to look for.")] = None,
    teacher: Annotated[
        bool, Option("--teacher", help="Ask DETR, which knows COCO's 80 classes and is slow.")
    ] = False,
    propose: Annotated[bool, Option(help="Propose boxes where no user has checked them.")] = True,
    score_threshold: Annotated[
        float | None, Option(min=0, max=1, help="The lowest score proposed.")
    ] = None,
    model: options.Model = MODEL,
    device: options.Device = "auto",
) -> None:
    """Propose boxes, also of a new class from a few drawn ones, and exchange them with editors."""
    from rgbd_detector_training.dataset import training_file
    from rgbd_detector_training.labelling import proposing, tools
    from rgbd_detector_training.labelling.ledger import Ledger
    from rgbd_detector_training.labelling.sheet import write_sheets

    ledger, wanted = Ledger(training_file(data)), options.names(classes)
    if export:
        returned = tools.read_export(export)
        with blame(export):
            print(f"{export} changes {ledger.take_back(returned)} frames")
        ledger.save()
    if propose and teacher:
        proposing.propose_by_teacher(ledger, wanted, score_threshold, device)
    elif propose:
        proposing.propose_by_model(ledger, model, wanted, score_threshold, device)
    ledger.save()

    (folder := ledger.root / "labelling").mkdir(exist_ok=True)
    tools.write_for_tools(ledger, folder, sorted({*ledger.classes, *wanted}))
    sheets = write_sheets(ledger, folder)
    counts = Counter((ledger.name(box), box.is_proposal) for each in ledger.boxes for box in each)
    rows = [(name, str(counts[name, False]), str(counts[name, True])) for name in ledger.classes]
    print_table(("class", "given", "model-labelled"), rows)
    print(
        f"wrote {ledger.path}, and in {folder} {len(sheets)} contact sheets and the editors' files"
    )
