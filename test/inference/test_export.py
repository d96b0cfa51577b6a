import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

pytest.importorskip("onnxscript")

import onnx

from rgbd_detector_ros import Detector, Frame, InputError
from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.frames.frame import resize_depth
from rgbd_detector_ros.inference.engines.onnx_runtime import ort
from rgbd_detector_ros.inference.export import PinholeNetwork, export_onnx
from rgbd_detector_ros.inference.inputs import PADDING_COLOUR, prepare
from rgbd_detector_ros.inference.weights import Description, Weights
from rgbd_detector_ros.networks.network import Network
from rgbd_detector_training.data.class_matrix import class_matrix
from rgbd_detector_training.recipes.recipe import Recipe

# The operators that we use, all of which onnx-tensorrt's table for TensorRT 10 lists.
TENSORRT = """
    Abs Acos Add ArgMax AveragePool BatchNormalization Cast Clip Concat Constant Conv DepthToSpace
    Div Equal Erf Exp Expand Gather GatherElements Gemm Greater LayerNormalization Less Log MatMul
    Max MaxPool Min Mul Neg Pad Pow Reciprocal ReduceL2 ReduceMax ReduceMean ReduceSum Relu Reshape
    Resize ScatterElements Sigmoid Slice Softmax Split Sqrt Squeeze Sub Tanh TopK Transpose Trilu
    Unsqueeze Where
"""


@pytest.mark.parametrize("name", ["cmac-fast", "rja-fast"])
def test_onnx_runtime_gives_pytorchs_tensors_from_the_file_alone(name, sample, tmp_path):
    path, weights = tmp_path / "model.onnx", Weights.load(name)
    command = ["export", f"--model={name}", f"--out={path}"]
    CliRunner().invoke(app, command, catch_exceptions=False)
    assert [*tmp_path.iterdir()] == [path]
    with pytest.raises(InputError, match="exists"):
        CliRunner().invoke(app, command, catch_exceptions=False)

    graph = onnx.load(path).graph
    assert {node.op_type for node in graph.node} <= set(TENSORRT.split())
    tensors = (*graph.input, *graph.output, *graph.value_info)
    assert not any(
        side.dim_param for tensor in tensors for side in tensor.type.tensor_type.shape.dim
    )
    assert b"rgbd_detector_ros/networks" not in path.read_bytes()

    session = ort.InferenceSession(path)
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata["classes"] == list(weights.description.classes)
    architecture, network = weights.description.architecture, weights.build()
    detector, agreement = Detector.load(name, "cpu", engine="torch"), []
    for rgb in (sample[0], 0 * sample[0]):
        inputs = prepare(Frame(rgb, *sample[1:]), architecture)
        camera = sample[2].scaled(architecture.depth_size[0] / sample[2].width)
        given = {
            "depth": inputs.depth,
            "intrinsics": camera.intrinsics,
            "up": inputs.view[:3],
            "camera_height": inputs.view[3],
            "dark": inputs.dark,
        }
        feed = {key: np.float32(value)[None] for key, value in given.items()}
        feed["rgb"] = inputs.rgb[None]
        outputs = session.run(None, {key: feed[key] for key in metadata["preprocessing"]})
        with torch.no_grad():
            expected = network(*map(torch.from_numpy, inputs.arrays(architecture)))
        assert [output.name for output in session.get_outputs()] == [*expected, "masks"]
        masks = outputs.pop()
        for ours, theirs in zip(outputs, expected.values(), strict=True):
            # Near ties may reorder the weakest proposals, and RJA's edges have a column for each.
            first = (0, slice(8), slice(8 if ours is outputs[-1] else None))[: ours.ndim]
            np.testing.assert_allclose(ours[first], theirs[first], atol=2e-3)

        # The graph samples its own, smaller images, so its masks are close to the detector's.
        prepared = detector.preprocess(Frame(rgb, *(sample[1:] if architecture.depth else ())))
        if architecture.depth:  # in the dark a mask is only as fine as its depth image
            coarse = resize_depth(sample[1], camera.width, camera.height)
            prepared = prepared._replace(frame=Frame(rgb, coarse, sample[2]))
        found = detector.postprocess(prepared, detector.infer(prepared), 0.2)
        boxes = inputs.letterbox.boxes_to_pixels(outputs[0][0])
        for box, logits in zip(found.boxes, found.box_masks, strict=True):
            ours = masks[0, np.abs(boxes - box).sum(1).argmin()] > 0
            agreement.append(np.mean(ours == (logits > 0)))
    assert np.mean(agreement) > 0.9


def test_the_class_matrix_can_be_an_input(sample):
    """With the shipped cmac's parts, but random and small."""
    torch.manual_seed(0)
    sizes = {"rows": 6, "columns": 8, "colour_layers": (3,), "proposals": 8, "depth": None}
    architecture = Recipe.load("cmac").architecture.model_copy(update=sizes)
    description = Description(architecture=architecture, classes=("bowl", "cup", "sofa"))
    network = Network(architecture, 3)
    network.heads.second_stages[0].predictor.set_class_matrix(class_matrix(description.classes))
    weights = Weights.of(network, description)

    exported = export_onnx(weights, class_rows=2)
    graph = onnx.load_from_string(exported).graph
    assert {node.op_type for node in graph.node} <= set(TENSORRT.split())
    rgb = prepare(Frame(sample[0]), architecture).rgb[None]
    feed = {"rgb": rgb, "class_matrix": class_matrix(["sofa", "bowl"]).numpy()}
    boxes, scores = ort.InferenceSession(exported).run(["boxes", "scores"], feed)
    expected = weights.build().requires_grad_(False)(torch.from_numpy(rgb))
    np.testing.assert_allclose(boxes, expected["boxes"], atol=1e-4)
    np.testing.assert_allclose(scores, expected["scores"][..., [2, 0]], atol=1e-4)


def test_a_model_with_fixed_classes_has_no_class_matrix():
    with pytest.raises(InputError, match="leave out --class-rows"):
        export_onnx(Weights.load(Path(__file__).parents[1] / "released/rja.safetensors"), 2)


def test_prompts_are_the_files_classes_and_owlvit_comes_with_them(sample, monkeypatch):
    weights, words = Weights.load("rja-fast"), ["wheel", "motorcycle"]
    rgb = prepare(Frame(sample[0]), weights.description.architecture).rgb[None]
    height, width = sample[0].shape[:2]
    below = round(width * rgb.shape[1] / rgb.shape[2]) - height
    padded = cv2.copyMakeBorder(
        sample[0], 0, below, 0, 0, cv2.BORDER_CONSTANT, value=PADDING_COLOUR
    )
    feed = {"rgb": rgb, "owlvit_rgb": cv2.resize(padded, (768, 768))[None]}
    network = PinholeNetwork(weights, words).eval().requires_grad_(False)
    whole = network(*map(torch.from_numpy, feed.values()))
    wheel, motorbike = whole["boxes"][0, whole["scores"][0].argmax(0)]
    assert whole["scores"][0].amax(0).min() > 0.4
    assert 0.15 < wheel[2] - wheel[0] < 0.3 < 0.6 < motorbike[2] - motorbike[0]

    # One of OWL-ViT's twelve layers has all of its operators, and exports far sooner.
    network.masks.owlvit.layers = network.masks.owlvit.layers[:1]
    monkeypatch.setattr("rgbd_detector_ros.inference.export.PinholeNetwork", lambda *_: network)
    session = ort.InferenceSession(export_onnx(weights, prompts=words))
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == words
    boxes, scores, masks = session.run(["boxes", "scores", "masks"], feed)
    assert boxes.shape[1] == masks.shape[1] == whole["boxes"].shape[1]
    expected = network(*map(torch.from_numpy, feed.values()))["scores"]
    # One layer finds nothing, and ONNX Runtime's sigmoid has steps of 6e-8 near zero.
    np.testing.assert_allclose(scores.max(1), expected.amax(1), rtol=0.02, atol=1e-7)
    with pytest.raises(InputError, match="leave one out"):
        export_onnx(weights, 2, words)
