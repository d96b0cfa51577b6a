"""The parts and sizes that define a network. A weights file carries its own."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

STRIDES = {"dinov2-small": 14, "vgg16": 16, "resnet18": 8, "small": 4, "alexnet": 16}
"""The side of one feature cell, in pixels of each backbone's input."""


class Architecture(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    network: Literal["cmac", "rja"] = "cmac"
    colour: Literal["dinov2-small", "vgg16"] = "dinov2-small"
    depth: Literal["resnet18", "small", "alexnet"] | None = "resnet18"
    rows: int = Field(24, ge=2, le=128)
    """The grid of feature cells, which sets the size of both input images."""
    columns: int = Field(32, ge=2, le=128)
    colour_layers: tuple[Annotated[int, Field(ge=1, le=12)], ...] = Field((6, 9, 12), min_length=1)
    """The DINOv2 blocks whose outputs are used, counted from 1."""
    merged_share: float = Field(0, ge=0, le=0.45)
    """The share of DINOv2's tokens that merge into similar ones, which saves time."""
    merge_after: int = Field(2, ge=1, le=12)
    """The block after which they merge."""
    channels: PositiveInt = 256
    dilations: tuple[PositiveInt, ...] = (1, 2, 4, 1)
    """One residual block over the fused map for each."""
    bottleneck: PositiveInt = 96
    fine_channels: NonNegativeInt = 0
    """The width of the fine branch for small objects, which has cells of half the side. 0: none."""
    proposals: PositiveInt = 64
    embedding: PositiveInt = 64
    """The channels of a pooled region; D in CMAC."""
    local_size: PositiveInt = 7
    """The side of a pooled region; S in CMAC."""
    margin: float = Field(0.15, ge=0, le=1)
    """How far a pooled region reaches past each side of its proposal, as a share of its size."""
    hidden: PositiveInt = 256
    """The width of the fully connected layers."""
    predictor: Literal["embedding", "quality", "softmax"] = "quality"
    """`embedding` scores regions against a class matrix. The others have fixed classes."""

    # CMAC
    fusion: bool = True
    """If false, each stream has a RoI head of its own, and their scores are averaged."""
    dark_below: float = Field(0, ge=0)
    """Under this signal-to-noise ratio, depth alone finds more than a brightened image does."""
    context: Literal["attention", "average"] | None = "attention"
    global_size: PositiveInt = 20
    """K in the paper."""
    context_steps: PositiveInt = 4
    parts: NonNegativeInt = 2

    # RJA
    attention: tuple[Literal["spatial", "channel"], ...] = ("spatial", "channel")
    residual: bool = True
    graph_steps: NonNegativeInt = 2

    # Set by fine-tuning
    additions: tuple[PositiveInt, ...] = ()
    """How many classes each added branch has."""
    dropped: tuple[NonNegativeInt, ...] = ()
    """The score columns that are not reported as classes of their own."""
    joined: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] = ()
    """Pairs of an added column, and the earlier column of the same class that reports it."""

    # Set by teaching
    taught: tuple[NonNegativeInt, ...] = ()
    """The score columns of the classes that were taught from examples."""

    @model_validator(mode="after")
    def _rja_is_colour_only(self) -> Architecture:
        if self.network == "rja" and self.depth is not None:
            raise ValueError("rja reads no depth; set depth to null")
        return self

    @property
    def merged_tokens(self) -> int:
        return round(self.merged_share * self.rows * self.columns)

    @property
    def colour_backbone(self) -> tuple[object, ...]:
        """What decides the colour backbone's output, apart from its weights."""
        merging = self.merged_tokens and (self.merged_tokens, self.merge_after)
        return self.colour, self.colour_size, self.colour_layers, merging

    @property
    def frozen_colour(self) -> bool:
        return self.colour == "dinov2-small"

    @property
    def colour_size(self) -> tuple[int, int]:
        """Width and height."""
        return self.columns * STRIDES[self.colour], self.rows * STRIDES[self.colour]

    @property
    def depth_size(self) -> tuple[int, int]:
        """Width and height."""
        stride = STRIDES[self.depth or "resnet18"]
        return self.columns * stride, self.rows * stride
