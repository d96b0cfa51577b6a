"""The sizes that define a network. A weights file carries its own."""

from __future__ import annotations

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

COLOUR_STRIDE = 14
DEPTH_STRIDE = 8


class Architecture(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    rows: int = Field(24, ge=2, le=128)
    """The grid of feature cells, which sets the size of both input images."""
    columns: int = Field(32, ge=2, le=128)
    colour_layers: tuple[Annotated[int, Field(ge=1, le=12)], ...] = Field((6, 9, 12), min_length=1)
    """The DINOv2 blocks whose outputs are used, counted from 1."""
    channels: PositiveInt = 160
    dilations: tuple[PositiveInt, ...] = (1, 2, 4, 1)
    """One residual convolution over the fused map for each."""
    proposals: PositiveInt = 64
    embedding: PositiveInt = 64
    """D in the paper."""
    global_size: PositiveInt = 20
    """K in the paper."""
    local_size: PositiveInt = 7
    """S in the paper."""
    context_steps: PositiveInt = 4
    parts: PositiveInt = 2
    hidden: PositiveInt = 256
    """The width of the fully connected layers."""

    @property
    def colour_size(self) -> tuple[int, int]:
        """Width and height."""
        return self.columns * COLOUR_STRIDE, self.rows * COLOUR_STRIDE

    @property
    def depth_size(self) -> tuple[int, int]:
        """Width and height."""
        return self.columns * DEPTH_STRIDE, self.rows * DEPTH_STRIDE
