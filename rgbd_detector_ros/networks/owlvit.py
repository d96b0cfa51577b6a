"""OWL-ViT (Minderer et al., 2022): an image network and a text network with one embedding space.

Each is built from the published tensors, and takes its sizes from them.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

IMAGE_SIDE = 768
MAX_TOKENS = 16
_HEAD_WIDTH = 64
_GELU_SLOPE = 1.702
_MEAN, _DEVIATION = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_VISION, _TEXT = "owlvit.vision_model", "owlvit.text_model"

Tensors = Mapping[str, Tensor]


class ImageNetwork(nn.Module):
    """Gives each patch a box, and an embedding that is scored against words."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        kernel = tensors[f"{_VISION}.embeddings.patch_embedding.weight"]
        positions = tensors[f"{_VISION}.embeddings.position_embedding.weight"]
        self.cells, self.patch = math.isqrt(len(positions) - 1), kernel.shape[-1]
        # The colour normalisation is folded into the patches' layer.
        kernel = kernel.permute(0, 2, 3, 1) / torch.tensor(_DEVIATION)
        offsets = (kernel * torch.tensor(_MEAN)).sum((1, 2, 3))
        self.embed = _linear(kernel.flatten(1) / 255, -offsets)
        class_token = tensors[f"{_VISION}.embeddings.class_embedding"] + positions[:1]
        self.class_token, self.positions = nn.Buffer(class_token), nn.Buffer(positions[1:].clone())
        self.first_norm = _norm(tensors, f"{_VISION}.pre_layernorm")
        self.layers = _encoder(tensors, _VISION, causal=False)
        self.last_norm = _norm(tensors, f"{_VISION}.post_layernorm")
        self.merged_norm = _norm(tensors, "layer_norm")
        first, second, third = (_joined(tensors, f"box_head.dense{n}") for n in range(3))
        self.box_head = nn.Sequential(first, nn.GELU(), second, nn.GELU(), third)
        self.box_bias = nn.Buffer(_box_bias(self.cells))
        parts = (f"class_head.{name}" for name in ("dense0", "logit_shift", "logit_scale"))
        self.class_head = _joined(tensors, *parts)

    def forward(self, rgb: Tensor) -> dict[str, Tensor]:
        """From uint8 [1, side, side, 3]. `Regions` describes the outputs."""
        grid = rgb.float().reshape(self.cells, self.patch, self.cells, 3 * self.patch)
        patches = self.embed(grid.transpose(1, 2).reshape(self.cells**2, -1)) + self.positions
        tokens = self.first_norm(torch.cat([self.class_token, patches])[None])
        precision = next(self.layers.parameters()).dtype  # half on a GPU
        tokens = self.last_norm(self.layers(tokens.to(precision)).float())[0]
        features = self.merged_norm(tokens[1:] * tokens[:1])
        centres, sides = (self.box_head(features) + self.box_bias).sigmoid().chunk(2, 1)
        classified = self.class_head(features)
        return {
            "boxes": torch.cat([centres - sides / 2, centres + sides / 2], 1),
            "embeddings": classified[:, :-2],
            "shifts": classified[:, -2:-1],
            "scales": functional.elu(classified[:, -1:]) + 1,
        }


class TextNetwork(nn.Module):
    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        self.words = nn.Buffer(tensors[f"{_TEXT}.embeddings.token_embedding.weight"])
        self.positions = nn.Buffer(tensors[f"{_TEXT}.embeddings.position_embedding.weight"])
        self.layers = _encoder(tensors, _TEXT, causal=True)
        self.norm = _norm(tensors, f"{_TEXT}.final_layer_norm")
        self.projection = nn.Buffer(tensors["owlvit.text_projection.weight"])

    def forward(self, tokens: Tensor) -> Tensor:
        """Unit embeddings of sentences [N, length] of equal length, without padding."""
        encoded = self.layers(self.words[tokens] + self.positions[: tokens.shape[1]])
        return functional.normalize(self.norm(encoded[:, -1]) @ self.projection.T, dim=1)


class _EncoderLayer(nn.Module):
    """With query, key and value from one linear layer, so that int8 rounds their input once."""

    def __init__(self, tensors: Tensors, name: str, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.attention_norm = _norm(tensors, f"{name}.layer_norm1")
        self.qkv = _joined(tensors, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        self.projection = _joined(tensors, f"{name}.self_attn.out_proj")
        self.mlp_norm = _norm(tensors, f"{name}.layer_norm2")
        self.expand = _joined(tensors, f"{name}.mlp.fc1")
        self.contract = _joined(tensors, f"{name}.mlp.fc2")
        # CLIP's quick GELU is SiLU between two factors, which cost nothing in the weights.
        self.expand.weight.mul_(_GELU_SLOPE)
        self.expand.bias.mul_(_GELU_SLOPE)
        self.contract.weight.div_(_GELU_SLOPE)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(x)).chunk(3, -1)
        query, key, value = (part.unflatten(-1, (-1, _HEAD_WIDTH)).transpose(1, 2) for part in qkv)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        x = x + self.projection(attended.transpose(1, 2).flatten(2))
        return x + self.contract(functional.silu(self.expand(self.mlp_norm(x))))


def _encoder(tensors: Tensors, model: str, causal: bool) -> nn.Sequential:
    count = sum(name.startswith(model) and name.endswith("fc1.bias") for name in tensors)
    names = (f"{model}.encoder.layers.{index}" for index in range(count))
    return nn.Sequential(*(_EncoderLayer(tensors, name, causal) for name in names))


def _joined(tensors: Tensors, *names: str) -> nn.Linear:
    """One layer with the outputs of these linear layers."""
    weights, biases = ([tensors[f"{name}.{part}"] for name in names] for part in ("weight", "bias"))
    return _linear(torch.cat(weights), torch.cat(biases))


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return layer.requires_grad_(False)


def _norm(tensors: Tensors, name: str) -> nn.LayerNorm:
    layer = nn.LayerNorm(len(tensors[f"{name}.bias"]))
    layer.load_state_dict({part: tensors[f"{name}.{part}"] for part in ("weight", "bias")})
    return layer.requires_grad_(False)


def _box_bias(cells: int) -> Tensor:
    """Logits of a box of one patch's size, centred on that patch's lower right corner."""
    steps = torch.arange(1, cells + 1) / cells
    centres = torch.cartesian_prod(steps, steps).flip(1)
    boxes = torch.cat([centres, torch.full_like(centres, 1 / cells)], 1)
    return ((boxes + 1e-4) / (1 - boxes + 1e-4)).log()
