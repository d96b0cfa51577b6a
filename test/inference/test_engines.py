import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from rgbd_detector_ros import Detector, InputError
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.inference.engines.eager import EagerEngine
from rgbd_detector_ros.inference.inputs import blank_input, prepare
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.weights import Weights, shipped_models
from rgbd_detector_ros.networks.boxes import pairwise_iou
from rgbd_detector_ros.networks.network import Network


@pytest.fixture(scope="module", params=["cmac", "rja"])
def model(request):
    return request.param


@pytest.fixture(scope="module")
def reference(model):
    return Detector.load(model, "cpu", engine="torch")


def assert_same_objects(expected, found, tolerance):
    overlap = pairwise_iou(torch.from_numpy(expected.boxes), torch.from_numpy(found.boxes)).numpy()
    overlap *= np.array(expected.class_names)[:, None] == np.array(found.class_names)
    assert len(expected) >= 2
    assert overlap.max(1).min() > 0.7
    assert np.abs(expected.scores - found.scores[overlap.argmax(1)]).max() < tolerance


def test_openvino_gives_pytorchs_raw_tensors(model, reference, sample):
    compiled = Detector.load(model, "cpu", precision="fp32")
    for frame in (Frame(*sample), Frame(sample[0][::-1]), Frame(0 * sample[0], *sample[1:])):
        inputs = prepare(frame, reference.architecture)
        outputs = (each.engine.run(inputs, Stopwatch()) for each in (compiled, reference))
        for ours, expected in zip(*outputs, strict=True):
            # Near ties may reorder the weakest proposals.
            np.testing.assert_allclose(ours[:10, :10], expected[:10, :10], atol=2e-3)


@pytest.mark.parametrize(("precision", "tolerance"), [("bf16", 0.05), ("int8", 0.12)])
def test_reduced_precision_finds_the_same_objects(model, reference, sample, precision, tolerance):
    found = Detector.load(model, "cpu", precision=precision).detect(*sample, score_threshold=0.05)
    assert_same_objects(reference.detect(*sample), found, tolerance)


@pytest.mark.parametrize("model", ["cmac-fast"], indirect=True)  # fp16 is slow on a CPU
def test_half_precision_streams_find_the_same_objects(model, reference, sample):
    weights = Weights.load(model)
    half = EagerEngine(weights.build(), reference.architecture, torch.device("cpu"), "fp16")
    found = Detector(weights.description, half).detect(*sample, score_threshold=0.05)
    assert_same_objects(reference.detect(*sample), found, 0.02)


@pytest.mark.parametrize("additions", [(), (2, 1)])
@pytest.mark.parametrize("name", shipped_models())
def test_the_network_never_reads_a_value_or_a_host_tensor(name, additions):
    """What a CUDA graph needs. Meta tensors have no values, and do not mix with the CPU's."""
    shipped = Weights.load(name).description.architecture
    architecture = shipped.model_copy(update={"additions": additions})
    with torch.device("meta"):
        network = Network(architecture, 48).eval()
    arrays = blank_input(architecture).arrays(architecture)
    outputs = network(*(torch.from_numpy(each).to("meta") for each in arrays))
    assert [(each.device.type, each.dtype) for each in outputs] == [("meta", torch.float32)] * 4


def test_a_second_start_needs_no_backbone_and_loads_no_telemetry(detector, tmp_path):
    program = (
        "import sys; from rgbd_detector_ros import Detector; Detector.load('cmac', 'cpu');"
        "assert sys.modules['openvino_telemetry'] is None"
    )
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    offline["XDG_DATA_HOME"] = str(tmp_path)
    subprocess.run([sys.executable, "-c", program], env=offline, check=True)

    uncached = offline | {"XDG_CACHE_HOME": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", program], env=uncached, capture_output=True, text=True
    )
    assert "rgbd-detector prepare" in result.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"device": "gpu"}, "choose auto, cpu, cuda"),
        ({"device": "cuda:63"}, "PyTorch sees"),
        ({"device": "cpu", "engine": "tensorrt"}, "choose auto, openvino, torch"),
        ({"device": "cpu", "engine": "torch", "precision": "int8"}, "choose auto, fp32"),
    ],
)
def test_impossible_choices_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Detector.load("cmac", **options)
