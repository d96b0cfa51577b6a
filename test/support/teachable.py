"""A small, untrained model that can be taught in a moment."""

import torch

from rgbd_detector_ros.inference.inputs import prepare
from rgbd_detector_ros.inference.weights import Description, Weights
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.network import Network

_SIZES = {"rows": 6, "columns": 8, "colour_layers": (1,), "channels": 16, "proposals": 24}
_HEAD = {"dilations": (1,), "embedding": 16, "hidden": 16, "global_size": 4, "context_steps": 1}


def teachable(network="cmac", **changes):
    torch.manual_seed(0)
    depth = "small" if network == "cmac" else None
    settings = {"depth": depth, "predictor": "embedding", **_SIZES, **_HEAD, **changes}
    description = Description(
        architecture=Architecture(network=network, **settings),
        classes=("cup", "kettle", "sofa"),
        off_by_default=("kettle",),
    )
    return Weights.of(Network(description.architecture, 3), description)


def run(weights, frame):
    """The network's outputs as arrays, with `boxes` in pixels."""
    architecture = weights.description.architecture
    inputs = prepare(frame, architecture)
    with torch.no_grad():
        batches = weights.build()(*map(torch.from_numpy, inputs.arrays(architecture)))
    outputs = {name: batch[0].numpy() for name, batch in batches.items()}
    return outputs | {"boxes": inputs.letterbox.boxes_to_pixels(outputs["boxes"])}


def proposed_box(weights, frame, rank=0):
    """One of the largest proposals. An untrained model's fit no real object."""
    boxes = run(weights, frame)["boxes"]
    return boxes[(boxes[:, :2] - boxes[:, 2:]).min(1).argsort()[rank]]
