import json

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

pytest.importorskip("onnxscript")

import onnx

from rgbd_detector_ros import Detector, Frame, InputError
from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.inference.engines.onnx_runtime import ort
from rgbd_detector_ros.inference.inputs import prepare
from rgbd_detector_ros.inference.weights import Weights

# The operators that we use, all of which onnx-tensorrt's table for TensorRT 10 lists.
TENSORRT = """
    Abs Acos Add AveragePool BatchNormalization Cast Clip Concat Constant Conv Div Erf Exp Expand
    Gather GatherElements Gemm Greater LayerNormalization Less Log MatMul Max MaxPool Min Mul Neg
    Pad Pow Reciprocal ReduceMax ReduceMean ReduceSum Relu Reshape Resize Sigmoid Slice Softmax
    Split Sqrt Squeeze Sub Tanh TopK Transpose Trilu Unsqueeze Where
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
            # Near ties may reorder the weakest proposals.
            columns = slice(
                8 if ours is outputs[-1] else None
            )  # RJA's edges have a column per proposal
            np.testing.assert_allclose(ours[0, :8, columns], theirs[0, :8, columns], atol=2e-3)

        # The graph samples its own, smaller images, so its masks are close to the detector's.
        prepared = detector.preprocess(Frame(rgb, *(sample[1:] if architecture.depth else ())))
        found = detector.postprocess(prepared, detector.infer(prepared), 0.2)
        boxes = inputs.letterbox.boxes_to_pixels(outputs[0][0])
        for box, logits in zip(found.boxes, found.box_masks, strict=True):
            ours = masks[0, np.abs(boxes - box).sum(1).argmin()] > 0
            agreement.append(np.mean(ours == (logits > 0)))
    assert np.mean(agreement) > 0.9
