"""Token merging (Bolya et al., 2023): similar patches, such as a wall's, share one token.

The number of merged tokens is fixed, so shapes stay static.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.boxes import take


class Merge(NamedTuple):
    token_of_patch: Tensor
    """[B, patches] indices into the merged tokens."""
    offsets: Tensor
    """[B, patches, width]: how each patch differed from its token when they merged."""
    attention_bias: Tensor
    """[B, 1, 1, tokens], with which a token gets as much attention as its patches would."""

    def undo(self, tokens: Tensor) -> Tensor:
        """One token for each patch again, without the class token."""
        return take(tokens, self.token_of_patch) + self.offsets


class TokenMerging(nn.Module):
    """Patches on a chequerboard's black squares merge into their most similar white one."""

    def __init__(self, rows: int, columns: int, count: int) -> None:
        super().__init__()
        squares = [(row + column) % 2 for row in range(rows) for column in range(columns)]
        whites_first = torch.tensor(squares).argsort(stable=True)
        white, black = whites_first.split([squares.count(0), squares.count(1)])
        self.kept = len(black) - count
        self.black = nn.Buffer(black.clone(), persistent=False)
        self.white = nn.Buffer(white.clone(), persistent=False)
        self.row_order = nn.Buffer(whites_first.argsort(), persistent=False)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Merge]:
        """[B, 1 + patches, width] to the class token, the white tokens and the kept black ones."""
        patches = tokens[:, 1:]
        black, white = patches.index_select(1, self.black), patches.index_select(1, self.white)
        unit_black, unit_white = (nn.functional.normalize(part, dim=2) for part in (black, white))
        similarity, partner = (unit_black @ unit_white.transpose(1, 2)).max(2)
        kept = similarity.topk(self.kept, largest=False).indices

        batch, whites = white.shape[:2]
        slots = torch.arange(whites + self.kept, device=tokens.device).expand(batch, -1)
        slot_of_black = partner.scatter(1, kept, slots[:, whites:])
        members = (slots[:, :whites, None] == slot_of_black[:, None]).to(tokens.dtype)
        sizes = 1 + members.sum(2, keepdim=True)
        merged = torch.cat([tokens[:, :1], (white + members @ black) / sizes, take(black, kept)], 1)

        slot_of_patch = torch.cat([slots[:, :whites], slot_of_black], 1)
        token_of_patch = 1 + slot_of_patch.index_select(1, self.row_order)
        bias = nn.functional.pad(sizes[..., 0].log(), (1, self.kept))[:, None, None]
        return merged, Merge(token_of_patch, patches - take(merged, token_of_patch), bias)
