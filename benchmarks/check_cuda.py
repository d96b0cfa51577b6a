"""Check CUDA against the CPU, and time it. Needs no network, no ROS and no installation:

    python -m benchmarks.check_cuda

Several frames go through one captured graph, with a random backbone, and raw tensors are compared.
"""

import copy
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.engines import choose_device
from rgbd_detector_ros.inference.engines.pytorch import TorchEngine
from rgbd_detector_ros.inference.inputs import prepare
from rgbd_detector_ros.inference.segmenting import blank_prompts
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.testing.room import VGA_CAMERA, render_room

TOLERANCES = {"fp16": 0.02, "fp32": 0.005}
MASK_TOLERANCE = 0.05  # in logits
FEATURE_SCALE = 5
TIMED_OBJECTS, TIMED_FRAMES = 10, 200


def by_proposal(outputs: dict[str, np.ndarray]) -> np.ndarray:
    """A row of all outputs for each proposal, which does not depend on the proposals' order."""
    count = len(outputs["boxes"])
    if "mask_features" in outputs:
        # They are not of a proposal, and are several times as large as the other outputs.
        features = outputs["mask_features"].mean(0).ravel() / FEATURE_SCALE
        outputs = outputs | {"mask_features": np.tile(features, (count, 1))}
    if "joint" in outputs:
        joint = np.tile(outputs["joint"].ravel(), (count, 1))
        outputs = outputs | {"joint": joint, "edges": np.sort(outputs["edges"])}
    return np.hstack([output.reshape(count, -1) for output in outputs.values()])


def difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The median over proposals of the largest difference in any output.

    Near ties may reorder or replace proposals, so each is compared with its nearest.
    """
    return float(np.median(np.abs(ours[:, None] - theirs).max(2).min(1)))


def mask_error(
    cuda: TorchEngine, cpu: TorchEngine, architecture: Architecture, random: np.random.Generator
) -> float:
    """In logits, over more boxes than one batch holds."""
    blank = blank_prompts(architecture, 20)
    arrays = [
        random.uniform(0, 1 if a.dtype == np.float32 else 30, a.shape).astype(a.dtype)
        for a in blank
    ]
    prompts = blank._make(arrays)
    prompts.boxes[..., 2:] += 1
    prompts.boxes[...] /= 2
    return np.abs(cuda.segment(prompts) - cpu.segment(prompts)).max()


def time_stages(detector: Detector, frame: Frame) -> dict[str, float]:
    """Median milliseconds. A random backbone finds nothing, so boxes and scores are replaced."""
    random = np.random.default_rng(0)
    outputs = detector.infer(detector.preprocess(frame))
    corners = random.uniform(0, 0.7, (len(outputs["boxes"]), 2)).astype(np.float32)
    scores = 0.9 * np.eye(*outputs["scores"].shape, dtype=np.float32)
    scores[TIMED_OBJECTS:] = 0
    objects = {"boxes": np.hstack([corners, corners + 0.25]), "scores": scores}
    laps, ground = [], None
    for _ in range(TIMED_FRAMES):
        stopwatch = Stopwatch()
        checked = Frame(frame.rgb, frame.depth, frame.camera)
        prepared = detector.preprocess(checked, previous_ground=ground, stopwatch=stopwatch)
        found = detector.postprocess(prepared, detector.infer(prepared) | objects)
        ground = found.ground
        laps.append(stopwatch.milliseconds | {"total": sum(stopwatch.milliseconds.values())})
    assert len(found) == TIMED_OBJECTS
    return {stage: float(np.median([lap[stage] for lap in laps])) for stage in laps[0]}


def check(model: Path, device: torch.device, precision: str) -> bool:
    torch.manual_seed(0)
    weights = Weights.load(model)
    network, architecture = weights.build(random_backbone=True), weights.description.architecture
    random = np.random.default_rng(0)
    frames = [
        Frame(
            random.integers(0, 256, (480, 640, 3), np.uint8),
            render_room(VGA_CAMERA, 1, pitch)[0],
            VGA_CAMERA,
        )
        for pitch in (0, 20, 50)
    ]
    inputs = [prepare(frame, architecture) for frame in (*frames, Frame(frames[0].rgb))]
    cuda = TorchEngine(copy.deepcopy(network), architecture, device, precision)
    cpu = TorchEngine(network, architecture, torch.device("cpu"), "fp32")
    error = np.max(
        [
            difference(*(by_proposal(engine.run(one, Stopwatch())) for engine in (cuda, cpu)))
            for one in inputs
        ]
    )
    in_logits = mask_error(cuda, cpu, architecture, random)
    stages = time_stages(Detector(weights.description, cuda), frames[1])
    print(f"{model.stem}, {cuda.name}")
    print(f"  error {error:.5f} of {TOLERANCES[precision]}, masks {in_logits:.5f}")
    print("  ms:", "; ".join(f"{stage} {ms:.2f}" for stage, ms in stages.items()))
    exact = error <= TOLERANCES[precision] and in_logits <= MASK_TOLERANCE
    return bool(exact) and "captured" in cuda.name


def main() -> int:
    sys.modules.setdefault("rgbd_detector_models", import_module("models"))  # its installed name
    device = choose_device("cuda")
    print(torch.cuda.get_device_name(device), "with PyTorch", torch.__version__)
    models = sorted(Path(__file__).parents[1].glob("models/*.safetensors"))
    results = [check(model, device, precision) for precision in TOLERANCES for model in models]
    passed = bool(results) and all(results)
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
