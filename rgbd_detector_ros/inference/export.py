"""The whole network, backbone, HHA and masks included, as one ONNX file."""

from __future__ import annotations

import json
import logging
import warnings
from collections.abc import Iterable

import onnx
import torch
from onnxscript import optimizer
from torch import Tensor, nn

from rgbd_detector_ros.defaults import SCORE_THRESHOLD
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.geometry.normals import GRID_SIDE
from rgbd_detector_ros.inference.inputs import PADDING_COLOUR
from rgbd_detector_ros.inference.prompted_graph import PromptedOutputs
from rgbd_detector_ros.inference.prompts import parse_prompts
from rgbd_detector_ros.inference.proposal_masks import ProposalMasks
from rgbd_detector_ros.inference.segmenting import ProjectingNetwork
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_ros.networks.owlvit import IMAGE_SIDE
from rgbd_detector_ros.networks.predictors.embedding import TEXT_WIDTH, EmbeddingPredictor

_OPSET = 18


class PinholeNetwork(nn.Module):
    """Takes four intrinsics in place of a grid of rays, which is simpler for other programs."""

    def __init__(self, weights: Weights, prompts: Iterable[str] = ()) -> None:
        super().__init__()
        self.network = ProjectingNetwork(weights)
        parts = (self.network.segmenter, weights.description)
        self.masks = PromptedOutputs(*parts, prompts) if prompts else ProposalMasks(*parts)
        sides = (
            torch.linspace(0, side, GRID_SIDE)
            for side in weights.description.architecture.depth_size
        )
        self.pixels = nn.Buffer(torch.stack(torch.meshgrid(*sides, indexing="xy")).flatten(1))

    def forward(self, rgb: Tensor, *inputs: Tensor) -> dict[str, Tensor]:
        if not self.network.architecture.depth:
            return self.masks(self.network(rgb), rgb, *inputs)
        depth, intrinsics, up, camera_height, dark = inputs[:5]
        rays = (self.pixels - intrinsics[:, 2:, None]) / intrinsics[:, :2, None]
        view = torch.cat([up, camera_height[:, None], rays.flatten(1)], 1)
        outputs = self.network(rgb, depth, view, dark[:, None, None, None])
        return self.masks(outputs, rgb, *inputs)


class OpenClassesNetwork(PinholeNetwork):
    """Takes the class matrix as its last input."""

    def forward(self, rgb: Tensor, *inputs: Tensor) -> dict[str, Tensor]:
        *depth_inputs, class_matrix = inputs
        outputs = super().forward(rgb, *depth_inputs)
        predictor = self.network.network.heads.get_submodule("second_stages.0.predictor")
        assert isinstance(predictor, EmbeddingPredictor)
        logits = outputs["embeddings"] @ class_matrix.T
        return outputs | {"scores": predictor.scores(outputs["objectness"], logits)}


def export_onnx(weights: Weights, class_rows: int = 0, prompts: Iterable[str] = ()) -> bytes:
    """In float32, with static shapes and a batch of one.

    With `class_rows`, a class matrix of that many rows is an input, and not part of the file.
    With `prompts`, they are the classes, and the file includes OWL-ViT if one of them needs it.
    """
    if (prompts := parse_prompts(prompts)) and class_rows:
        raise InputError("--prompts and --class-rows both choose the classes; leave one out")
    description = weights.description
    architecture = description.architecture
    inputs = {"rgb": torch.zeros(1, *architecture.colour_size[::-1], 3, dtype=torch.uint8)}
    preprocessing = {
        "rgb": f"RGB, scaled to fit with its aspect kept, top left; pad with {PADDING_COLOUR}"
    }
    if architecture.depth:
        inputs |= {"depth": torch.zeros(1, *architecture.depth_size[::-1])}
        inputs |= {"intrinsics": torch.ones(1, 4), "up": torch.ones(1, 3)}
        inputs |= {"camera_height": torch.ones(1), "dark": torch.zeros(1)}
        preprocessing |= {
            "depth": "metres, registered to colour, placed likewise by nearest pixel; "
            "0 for padding and for no reading, never NaN",
            "intrinsics": "fx, fy, cx, cy of the scaled, rectified depth image",
            "up": "the unit vector against gravity in the optical frame; (0, -1, 0) if level",
            "camera_height": "metres above the floor",
            "dark": "1 if the colour image shows nothing and there is depth, else 0",
        }

    classes = {"classes": description.classes, "off_by_default": description.off_by_default}
    if class_rows:
        if architecture.predictor != "embedding" or architecture.additions or architecture.taught:
            raise InputError(
                "this model has fixed, fine-tuned or taught classes, which are in no class matrix; "
                "leave out --class-rows, or export cmac"
            )
        inputs["class_matrix"], classes = torch.zeros(class_rows, TEXT_WIDTH), {}
        preprocessing["class_matrix"] = "a unit text embedding from OWL-ViT for each class"

    network = (OpenClassesNetwork if class_rows else PinholeNetwork)(weights, prompts)
    if isinstance(network.masks, PromptedOutputs):
        classes = {"classes": network.masks.prompts.names, "off_by_default": ()}
        # `rgb` is too small for OWL-ViT: enlarged, it loses even large objects.
        if network.masks.prompts.by_owlvit:
            inputs["owlvit_rgb"] = torch.zeros(1, IMAGE_SIDE, IMAGE_SIDE, 3, dtype=torch.uint8)
            preprocessing["owlvit_rgb"] = (
                "the full-size image, padded like rgb to rgb's aspect, then stretched to fit"
            )
    model = to_onnx(network, inputs)
    metadata = {
        **classes,
        "preprocessing": preprocessing,
        "postprocessing": {
            "boxes": "left, top, right, bottom in fractions of the rgb input, padding included",
            "scores": "from 0 to 1 for each box and class, before non-maximum suppression",
            "masks": "logits that span each box after it is clipped to the rgb input; "
            "resize them bilinearly to the box, and keep the pixels above 0",
            "score_threshold": SCORE_THRESHOLD,
        },
    }
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return model.SerializeToString()


def to_onnx(network: nn.Module, inputs: dict[str, Tensor]) -> onnx.ModelProto:
    """The graph for inputs of these names and shapes."""
    network = network.eval().requires_grad_(False)
    outputs = network(*inputs.values())
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists torchvision's operators
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            network,
            tuple(inputs.values()),
            input_names=[*inputs],
            output_names=[*outputs] if isinstance(outputs, dict) else ["output"],
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
            optimize=False,  # the optimiser would drop the epsilons that prevent division by zero
        )
    assert program is not None
    optimizer.fold_constants(program.model, onnx_shape_inference=True)
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    # The exporter records each operator's source file, which would reveal the user's paths.
    for part in (model.graph, *model.graph.node):
        del part.metadata_props[:]
    return model
