"""Time each model against its Ultralytics peer: same frames, same cores, taking turns.

    python benchmarks/versus_yolo.py PEER_PYTHON [--data COCO.json] [--plot docs/speed.svg]

PEER_PYTHON belongs to a separate environment with `openvino` and `ultralytics`, which is under the
AGPL.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from scenes import keep_to, load_frames

from rgbd_detector_ros import Detector, Frame
from rgbd_detector_ros.cli.tables import print_table
from rgbd_detector_ros.frames.files import write_picture
from rgbd_detector_ros.inference.cards import read_cards

PEERS = {"cmac": "yolov8m", "rja": "yolov8m", "cmac-fast": "yolo11n", "rja-fast": "yolo11n"}
FORMS = ("predict", "openvino")
WARM_UP_TURNS = 3
REST_S = 0.1  # lets the previous model's threads stop spinning


def take_turns(
    peer_python: str, detectors: dict[str, Detector], frames: list[Frame], threads: int
) -> dict[str, float]:
    """Median milliseconds, of our models by name and of the peers as "yolo11n predict"."""
    seconds = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(
            [Path(peer_python).absolute(), Path(__file__).resolve().with_name("yolo_peer.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=scratch,
            # Offline, Ultralytics sends no usage reports and installs nothing.
            env=os.environ
            | {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": scratch},
        ) as peer,
    ):
        for frame in frames:
            write_picture(Path(scratch, "frame.bmp"), frame.rgb)
            for other in sorted({f"{PEERS[name]} {form}" for name in detectors for form in FORMS}):
                print(other, threads, file=peer.stdin, flush=True)
                seconds[other].append(float(peer.stdout.readline()))
                time.sleep(REST_S)
            for name, detector in detectors.items():
                given = (frame.depth, frame.camera) if detector.reads_depth else ()
                start = time.perf_counter()
                detector.detect(frame.rgb, *given)
                seconds[name].append(time.perf_counter() - start)
                time.sleep(REST_S)
    return {name: 1000 * median(times[WARM_UP_TURNS:]) for name, times in seconds.items()}


def plot(milliseconds: dict[str, float], path: Path) -> None:
    """The peers are lines, since their accuracy on these sets is not known."""
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fixed"})
    cards = [card for card in read_cards() if card.name in milliseconds]
    figure = Figure((9, 3.6), layout="constrained")
    for axes, test_set in zip(figure.subplots(1, 2), ("nyu19_test", "voc2007 val"), strict=True):
        for card in cards:
            place = milliseconds[card.name], card.ap50[test_set]
            colour, shift, side = ("C0", 6, "left") if "cmac" in card.name else ("C1", -6, "right")
            axes.plot(*place, "o", color=colour)
            axes.annotate(card.name, place, (shift, -3), "data", "offset points", ha=side)
        for name, time_ms in milliseconds.items():
            if name not in PEERS:
                style, shift, side = ("-", 3, "left") if "predict" in name else (":", -2, "right")
                axes.axvline(time_ms, color="0.6", linestyle=style, zorder=0)
                text = {"rotation": 90, "ha": side, "color": "0.35", "fontsize": 8}
                axes.annotate(name, (time_ms, 2), (shift, 0), "data", "offset points", **text)
        ticks = (10, 20, 50, 100, 200, 500, 1000)
        axes.set(xscale="log", xlim=(10, 1000), ylim=(0, 100), xlabel="ms per frame")
        axes.set(xticks=ticks, xticklabels=ticks, ylabel=f"AP50 on {test_set}")
        axes.minorticks_off()
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("peer_python")
    parser.add_argument("--models", nargs="+", default=[*PEERS], choices=PEERS)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--size", type=int, nargs=2, default=(640, 480))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=40)
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()

    keep_to(given.threads)
    detectors = {name: Detector.load(name, "cpu", threads=given.threads) for name in given.models}
    frames = load_frames(given.data, WARM_UP_TURNS + given.turns, tuple(given.size))
    milliseconds = take_turns(given.peer_python, detectors, frames, given.threads)
    rows = []
    for name in detectors:
        ours, theirs = milliseconds[name], (milliseconds[f"{PEERS[name]} {f}"] for f in FORMS)
        rows.append(
            (name, f"{ours:.1f}", PEERS[name], *(f"{t:.1f} ({t / ours:.2f}x)" for t in theirs))
        )
    print(f"ours: {detectors[given.models[0]].engine.name}; the peers are not quantised")
    print_table(("model", "ms", "peer", *FORMS), rows)
    if given.plot:
        plot(milliseconds, given.plot)


if __name__ == "__main__":
    main()
