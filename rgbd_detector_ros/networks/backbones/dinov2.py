"""The shipped colour backbone: DINOv2-S (Oquab et al., 2023), frozen, for one input size.

It is implemented here so that its shapes are static, its constants are folded, and a robot does not
need transformers. A test checks it against the transformers model.
"""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.architecture import STRIDES, Architecture
from rgbd_detector_ros.networks.backbones.token_merging import TokenMerging
from rgbd_detector_ros.networks.pretrained import COLOUR_SPREAD, DINOV2_SMALL, MEAN_COLOUR

WIDTH = 384
_PATCH = STRIDES["dinov2-small"]
_HEADS = 6
_PUBLISHED_GRID = 37


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.project = nn.Linear(WIDTH, WIDTH)
        self.norm2 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.expand = nn.Linear(WIDTH, 4 * WIDTH)
        self.contract = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, tokens: Tensor, attention_bias: Tensor | None = None) -> Tensor:
        query, key, value = (
            part.unflatten(2, (_HEADS, -1)).transpose(1, 2)
            for part in self.qkv(self.norm1(tokens)).chunk(3, 2)
        )
        attended = nn.functional.scaled_dot_product_attention(query, key, value, attention_bias)
        tokens = tokens + self.project(attended.transpose(1, 2).flatten(2))
        return tokens + self.contract(nn.functional.gelu(self.expand(self.norm2(tokens))))


class DinoV2(nn.Module):
    published = DINOV2_SMALL
    width = WIDTH
    """The last `width` of the channels come from the deepest layer."""
    mean: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.grid = (architecture.rows, architecture.columns)
        self.layers = architecture.colour_layers
        self.channels = WIDTH * len(set(self.layers))
        self.register_buffer("mean", torch.tensor(MEAN_COLOUR), persistent=False)
        self.patches = nn.Linear(3 * _PATCH**2, WIDTH)
        self.class_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.positions = nn.Parameter(torch.zeros(1, self.grid[0] * self.grid[1], WIDTH))
        self.blocks = nn.ModuleList(Block() for _ in range(max(self.layers)))
        self.norm = nn.LayerNorm(WIDTH, eps=1e-6)
        self.merge_after = architecture.merge_after if architecture.merged_tokens else None
        self.merging = TokenMerging(*self.grid, architecture.merged_tokens)
        self.requires_grad_(False)

    def forward(self, rgb: Tensor) -> Tensor:
        """uint8 [B, 14 rows, 14 columns, 3] to features [B, rows, columns, channels]."""
        rows, columns = self.grid
        pixels = rgb.to(self.mean.dtype) - self.mean
        patches = pixels.reshape(-1, rows, _PATCH, columns, 3 * _PATCH).transpose(2, 3)
        tokens = self.patches(patches.reshape(-1, rows * columns, 3 * _PATCH**2))
        tokens = torch.cat(
            [self.class_token.expand(rgb.shape[0], 1, -1), tokens + self.positions], 1
        )
        outputs, merge = [], None
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens, merge.attention_bias if merge else None)
            if number in self.layers:
                outputs.append(self.norm(merge.undo(tokens) if merge else tokens[:, 1:]))
            if number == self.merge_after:
                tokens, merge = self.merging(tokens)
        return torch.cat(outputs, 2).unflatten(1, self.grid)

    def load_published(self, published: Mapping[str, Tensor]) -> None:
        """Load facebook/dinov2-small, folding normalisation and layer scales into the weights."""
        positions = published["embeddings.position_embeddings"]
        square = positions[:, 1:].unflatten(1, (_PUBLISHED_GRID, -1)).permute(0, 3, 1, 2)
        resized = nn.functional.interpolate(square, self.grid, mode="bicubic")
        kernel = published["embeddings.patch_embeddings.projection.weight"].permute(0, 2, 3, 1)
        state = {
            "class_token": published["embeddings.cls_token"] + positions[:, :1],
            "positions": resized.flatten(2).transpose(1, 2),
            "patches.weight": (kernel / torch.tensor(COLOUR_SPREAD)).flatten(1),
            "patches.bias": published["embeddings.patch_embeddings.projection.bias"],
        }
        for kind in ("weight", "bias"):
            state[f"norm.{kind}"] = published[f"layernorm.{kind}"]
            for index in range(len(self.blocks)):
                for name, tensor in _published_block(published, index, kind).items():
                    state[f"blocks.{index}.{name}.{kind}"] = tensor
        self.load_state_dict(state)


def _published_block(published: Mapping[str, Tensor], index: int, kind: str) -> dict[str, Tensor]:
    def get(name: str) -> Tensor:
        return published[f"encoder.layer.{index}.{name}.{kind}"]

    def scaled(name: str, scale: str) -> Tensor:
        return (get(name).t() * published[f"encoder.layer.{index}.{scale}.lambda1"]).t()

    return {
        "norm1": get("norm1"),
        "qkv": torch.cat(
            [get(f"attention.attention.{part}") for part in ("query", "key", "value")]
        ),
        "project": scaled("attention.output.dense", "layer_scale1"),
        "norm2": get("norm2"),
        "expand": get("mlp.fc1"),
        "contract": scaled("mlp.fc2", "layer_scale2"),
    }
