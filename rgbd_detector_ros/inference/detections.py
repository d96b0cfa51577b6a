"""What the detector returns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rgbd_detector_ros.frames.transforms import transformed
from rgbd_detector_ros.geometry.clouds import Clouds
from rgbd_detector_ros.geometry.cuboids import Cuboids
from rgbd_detector_ros.geometry.ground import Ground
from rgbd_detector_ros.geometry.masks import Window, instance_image, paste_mask


@dataclass(frozen=True, eq=False)
class CmacAttention:
    context: np.ndarray
    """[N, K, K]: the global context attention of each object. Each map sums to 1."""
    parts: np.ndarray
    """[N, parts, 4]: the boxes that the spatial transformers chose."""
    span: tuple[float, float]
    """The width and height in pixels that a map covers; it may reach past the image."""

    def select(self, rows: np.ndarray) -> CmacAttention:
        return replace(self, context=self.context[rows], parts=self.parts[rows])

    def with_blanks(self, boxes: np.ndarray) -> CmacAttention:
        """With further objects that have none: a uniform context, and parts that are the box."""
        cells = self.context.shape[1:]
        context = np.full((len(boxes), *cells), 1 / np.prod(cells), np.float32)
        parts = np.repeat(boxes[:, None], self.parts.shape[1], 1)
        return replace(
            self,
            context=np.concatenate([self.context, context]),
            parts=np.concatenate([self.parts, parts]),
        )


@dataclass(frozen=True, eq=False)
class RjaAttention:
    joint: np.ndarray
    """[rows, columns]: the joint attention, averaged over its channels."""
    edges: np.ndarray
    """[N, N]: the weight of the graph edge from object j to object i. The average weight is 1."""
    span: tuple[float, float]
    """The width and height in pixels that the map covers; it may reach past the image."""

    def select(self, rows: np.ndarray) -> RjaAttention:
        return replace(self, edges=self.edges[np.ix_(rows, rows)])

    def with_blanks(self, boxes: np.ndarray) -> RjaAttention:
        """With further objects that have no edges."""
        return replace(self, edges=np.pad(self.edges, (0, len(boxes))))


@dataclass(frozen=True, eq=False)
class Detections:
    """N objects, highest score first. Pixels are the input's, with the image's corner at (0, 0)."""

    boxes: np.ndarray
    """[N, 4] as left, top, right, bottom."""
    scores: np.ndarray
    """[N] from 0 to 1."""
    class_names: list[str]
    positions: np.ndarray
    """[N, 3] metres in the optical frame; NaN where unknown."""
    cuboids: Cuboids
    """In the optical frame."""
    attention: CmacAttention | RjaAttention
    ground: Ground | None
    """The up direction and the camera's height, as given or estimated; None without depth."""
    ids: list[int] | None = None
    """Track ids, once the detections have been tracked."""
    box_masks: np.ndarray = field(default_factory=lambda: np.zeros((0, 1, 1), np.float32))
    """[N, S, S] logits that span each box, so a mask moves with its box. Filled if not given."""
    image_size: tuple[int, int] = (0, 0)
    """The colour image's width and height. If not given, just enough for the boxes."""
    covariances: np.ndarray = field(default_factory=lambda: np.zeros((0, 3, 3), np.float32))
    """[N, 3, 3] of the positions, in square metres; NaN where unknown."""
    clouds: Clouds | None = field(default=None, repr=False)
    """The source of `points`; None without depth."""

    def __post_init__(self) -> None:
        count, fill = len(self), super().__setattr__
        if len(self.box_masks) != count:
            fill("box_masks", np.ones((count, 1, 1), np.float32))
        if len(self.covariances) != count:
            fill("covariances", np.full((count, 3, 3), np.nan, np.float32))
        if self.clouds is not None and len(self.clouds.boxes) != count:
            fill("clouds", None)
        if not any(self.image_size):
            corners = np.nan_to_num(np.reshape(self.boxes, (-1, 4))[:, 2:])
            fill("image_size", tuple(np.ceil(corners.max(0, initial=0)).astype(int).tolist()))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> Detections:
        """The objects that an index, a slice, a list of indices or a boolean mask selects.

        The result is always `Detections`, so `found[0].boxes` has the shape [1, 4].
        """
        rows = np.atleast_1d(np.arange(len(self))[index])
        return replace(
            self,
            boxes=self.boxes[rows],
            scores=self.scores[rows],
            class_names=[self.class_names[row] for row in rows],
            positions=self.positions[rows],
            cuboids=Cuboids(*(column[rows] for column in self.cuboids)),
            attention=self.attention.select(rows),
            ids=None if self.ids is None else [self.ids[row] for row in rows],
            box_masks=self.box_masks[rows],
            covariances=self.covariances[rows],
            clouds=None if self.clouds is None else self.clouds.select(rows),
        )

    def __iter__(self) -> Iterator[Detections]:
        return (self[row] for row in range(len(self)))

    @cached_property
    def masks(self) -> np.ndarray:
        """bool [N, H, W] in the colour image's pixels, made when first read."""
        masks = np.zeros((len(self), *self.image_size[::-1]), bool)
        for index, image in enumerate(masks):
            window, mask = self.mask_in_box(index)
            image[window] = mask
        return masks

    def mask_in_box(self, index: int) -> tuple[Window, np.ndarray]:
        """The rows and columns of an object's box in the image, and its mask within them."""
        return paste_mask(self.box_masks[index], self.boxes[index], self.image_size)

    def instances(self) -> np.ndarray:
        """uint16 [H, W]: 0, or 1 + an object's index. Small objects stay in front of large ones."""
        masks = [self.mask_in_box(index) for index in range(len(self))]
        return instance_image(masks, np.asarray(self.scores), self.image_size)

    def points(self, index: int) -> np.ndarray:
        """[M, 3] metres in the optical frame of the image in which the object was detected."""
        logits = self.box_masks[index]
        if self.clouds is None:
            return np.zeros((0, 3), np.float32)
        return self.clouds.points(index, logits)

    def moved(self, pose: np.ndarray) -> Detections:
        """With positions, cuboids and covariances in a frame where the camera has this 4x4 pose."""
        rotation = pose[:3, :3]
        return replace(
            self,
            positions=transformed(self.positions, pose),
            cuboids=self.cuboids.moved(pose),
            covariances=rotation @ self.covariances @ rotation.T,
        )
