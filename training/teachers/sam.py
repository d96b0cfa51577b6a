"""SAM 2.1: a mask for each box."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from transformers import Sam2Model

from rgbd_detector_ros.inference.owlvit.regions import resized
from rgbd_detector_ros.inference.token_quantization import calibration_image, quantize_linear_layers
from rgbd_detector_ros.networks.pretrained import COLOUR_SPREAD, MEAN_COLOUR
from rgbd_detector_training.teachers.compiling import Compiled, compile_network
from rgbd_detector_training.teachers.labels import Box

MODEL = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
SIZE = 672
"""A third of the time of the published 1024. It is 3 x 3 whole attention windows."""


class Sam:
    def __init__(self, model: Any, int8: bool, size: int = SIZE) -> None:
        self._model, self._int8, self._size = model.eval(), int8, size
        # OpenVINO 2026.5 converts fused attention wrongly where, as here, a layer has one head.
        model.set_attn_implementation("eager")
        cells = size // model.config.prompt_encoder_config.patch_size
        model.prompt_encoder.input_image_size = size
        model.prompt_encoder.image_embedding_size = (cells, cells)

    @classmethod
    def published(cls, int8: bool, size: int = SIZE) -> Sam:
        model = Sam2Model.from_pretrained(MODEL, revision=REVISION, use_safetensors=True)
        return cls(model, int8, size)

    def masks(self, rgb: np.ndarray, boxes: Iterable[Box]) -> Iterator[np.ndarray]:
        """A boolean mask of the image's size for each box, and empty outside that box."""
        encoder, decoder = self._networks
        height, width = rgb.shape[:2]
        features = encoder(resized(rgb, self._size))
        for box in boxes:
            prompt = np.multiply(box, self._size) / (width, height, width, height)
            (logits,) = decoder(prompt[None, None].astype(np.float32), *features)
            left, top, right, bottom = box
            inside, mask = np.s_[top:bottom, left:right], np.zeros((height, width), bool)
            mask[inside] = cv2.resize(logits, (width, height))[inside] > 0
            yield mask

    @cached_property
    def _networks(self) -> tuple[Compiled, Compiled]:
        network, example = _Encoder(self._model), calibration_image(self._size)
        if self._int8:
            blocks = self._model.vision_encoder.backbone.blocks
            quantize_linear_layers(blocks, lambda: network(example))
        encoder = compile_network(network, example)
        features = map(torch.from_numpy, encoder(example.numpy()))
        return encoder, compile_network(_Decoder(self._model), torch.zeros(1, 1, 4), *features)


class _Encoder(nn.Module):
    """From 8-bit pixels to the feature maps at strides 4, 8 and 16."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.mean = nn.Buffer(torch.tensor(MEAN_COLOUR))
        self.deviation = nn.Buffer(torch.tensor(COLOUR_SPREAD))

    def forward(self, rgb: Tensor) -> tuple[Tensor, ...]:
        pixels = ((rgb.float() - self.mean) / self.deviation).permute(0, 3, 1, 2)
        fine, middle, coarse = self.model.vision_encoder(pixels).fpn_hidden_states
        return (
            self.model.mask_decoder.conv_s0(fine),
            self.model.mask_decoder.conv_s1(middle),
            coarse + self.model.no_memory_embedding.view(1, -1, 1, 1),
        )


class _Decoder(nn.Module):
    """From one box and the feature maps to the mask's logits at stride 4."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, box: Tensor, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        features = [fine, middle, coarse]
        output = self.model(input_boxes=box, image_embeddings=features, multimask_output=False)
        return output.pred_masks[0, 0, 0]
