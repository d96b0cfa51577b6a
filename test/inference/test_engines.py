import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from rgbd_detector_ros import Detector, InputError
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.inference.engines import choose_device
from rgbd_detector_ros.inference.engines.cuda import fold_batch_norms
from rgbd_detector_ros.inference.engines.pytorch import TorchEngine
from rgbd_detector_ros.inference.inputs import blank_input, prepare
from rgbd_detector_ros.inference.segmenting import (
    blank_features,
    blank_prompts,
    load_segmenter,
    make_prompts,
)
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.weights import Description, Weights, shipped_models
from rgbd_detector_ros.networks.architecture import Architecture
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
        ours, expected = (one.engine.run(inputs, Stopwatch()) for one in (compiled, reference))
        assert [*ours] == [*expected]
        for name in expected:
            # Near ties may reorder the weakest proposals.
            first = (slice(10),) * min(2, expected[name].ndim)
            np.testing.assert_allclose(ours[name][first], expected[name][first], atol=2e-3)


@pytest.mark.parametrize("count", [1, 4, 7])
def test_every_engine_gives_the_same_masks(detector, reference, sample, count):
    random = np.random.default_rng(0)
    boxes = np.sort(random.uniform(0, 500, (count, 2, 2)), 1).reshape(-1, 4)
    frame, ground, inputs, *_ = detector.preprocess(Frame(*sample))
    features = random.normal(size=blank_features(detector.architecture).shape).astype(np.float32)
    prompts = make_prompts(
        frame, ground, inputs, boxes, random.integers(30, size=count), boxes, features
    )
    expected = load_segmenter()(*map(torch.from_numpy, prompts))[0]
    for engine in (detector.engine, reference.engine):
        np.testing.assert_allclose(engine.segment(prompts), expected, atol=1e-3, rtol=1e-4)


def test_the_segmenter_never_reads_a_value_or_a_host_tensor():
    prompts = (torch.from_numpy(array).to("meta") for array in blank_prompts(Architecture(), 3))
    assert load_segmenter().to("meta")(*prompts).shape == (1, 3, 28, 28)


@pytest.mark.parametrize(("precision", "tolerance"), [("bf16", 0.05), ("int8", 0.12)])
def test_reduced_precision_finds_the_same_objects(model, reference, sample, precision, tolerance):
    reduced, classes = Detector.load(model, "cpu", precision=precision), reference.classes
    found = reduced.detect(*sample, 0.05, classes=classes)
    assert_same_objects(reference.detect(*sample, 0.35, classes=classes), found, tolerance)


@pytest.mark.parametrize("model", ["cmac-fast"], indirect=True)  # fp16 is slow on a CPU
def test_half_precision_finds_the_same_objects(model, reference, sample):
    weights = Weights.load(model)
    half = TorchEngine(weights.build(), reference.architecture, torch.device("cpu"), "fp16")
    found = Detector(weights.description, half).detect(*sample, score_threshold=0.05)
    assert_same_objects(reference.detect(*sample, 0.25), found, 0.02)


@pytest.mark.parametrize("additions", [(), (2, 1)])
@pytest.mark.parametrize("name", shipped_models())
def test_the_network_never_reads_a_value_or_a_host_tensor(name, additions):
    """What a CUDA graph needs. Meta tensors have no values, and do not mix with the CPU's."""
    shipped = Weights.load(name).description.architecture
    architecture = shipped.model_copy(update={"additions": additions})
    with torch.device("meta"):
        network = Network(architecture, 48).eval()
    arrays = blank_input(architecture).arrays(architecture)
    outputs = network(*(torch.from_numpy(array).to("meta") for array in arrays))
    types = [(output.device.type, output.dtype) for output in outputs.values()]
    assert types == [("meta", torch.float32)] * (6 if architecture.predictor == "embedding" else 4)


@pytest.mark.parametrize("depth", ["resnet18", "small", None])
def test_folding_batch_norms_leaves_none_and_keeps_the_features(depth):
    torch.manual_seed(0)
    architecture = Architecture(depth=depth, rows=4, columns=4, colour_layers=(1,), additions=(1,))
    streams = Network(architecture, 2).streams.requires_grad_(False)
    colour, hha = torch.randn(2, 4, 4, 384), 255 * torch.rand(2, 3, *architecture.depth_size)

    def features():
        return streams(colour, *((streams.depth(hha), torch.tensor(0.5)) if depth else ()))

    for parameter in streams.parameters():
        parameter += 0.02 * torch.randn_like(parameter)
    features()  # in training mode, which gives the batch norms statistics of their own
    streams.eval()
    expected = features()
    fold_batch_norms(streams)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in streams.modules())
    torch.testing.assert_close(features(), expected, atol=1e-4, rtol=1e-4)


def test_a_damaged_engine_cache_is_rebuilt(sample, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    architecture = Architecture(network="rja", depth=None, rows=4, columns=4, colour_layers=(1,))
    torch.manual_seed(0)
    description = Description(architecture=architecture, classes=("thing",))
    Weights.of(Network(architecture, 1), description).save(path := tmp_path / "tiny.safetensors")
    expected = Detector.load(path, "cpu").detect(*sample, score_threshold=0)
    for file in (*tmp_path.rglob("blob"), *tmp_path.rglob("colour.bin")):
        file.write_bytes(file.read_bytes()[:-1000] + bytes(1000))
    found = Detector.load(path, "cpu").detect(*sample, score_threshold=0)
    assert len(found) > 0
    np.testing.assert_array_equal(found.scores, expected.scores)
    np.testing.assert_array_equal(found.positions, expected.positions)


def test_a_gpu_whose_driver_is_too_old_is_named_as_the_cause(monkeypatch, caplog):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    assert "update the driver" in caplog.text
    with pytest.raises(InputError, match="update the driver"):
        choose_device("cuda")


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
