"""Prompts inside the exported graph: its scores get a column for each, and OWL-ViT adds boxes."""

from __future__ import annotations

import logging
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from rgbd_detector_ros.inference.owlvit.published import WEIGHTS
from rgbd_detector_ros.inference.owlvit.scoring import PromptScorer
from rgbd_detector_ros.inference.owlvit.text import TextEncoder
from rgbd_detector_ros.inference.prompts import Router
from rgbd_detector_ros.inference.proposal_masks import ProposalMasks
from rgbd_detector_ros.inference.weights import Description
from rgbd_detector_ros.networks.owlvit import ImageNetwork
from rgbd_detector_ros.networks.segmenter.network import Segmenter

_OWLVIT_BOXES = 32  # each costs a mask
_log = logging.getLogger(__name__)


class PromptedOutputs(nn.Module):
    """Stands in for `ProposalMasks`."""

    def __init__(
        self, segmenter: Segmenter, description: Description, words: Iterable[str]
    ) -> None:
        super().__init__()
        self.prompts = prompts = Router(description).prompt_set(words, "auto", self._load_owlvit)
        _log.info("%s", prompts)
        self.scorer, own = prompts.scorer, description.classes
        columns = {name: [*map(own.index, found)] for name, found in prompts.by_model.items()}
        columns |= {name: [len(own) + n] for n, name in enumerate(prompts.by_owlvit)}
        self._columns = [columns[name] for name in prompts.names]
        classes = (*own, *prompts.by_owlvit)
        asked = {classes[column] for found in self._columns for column in found}
        off = tuple(set(description.off_by_default) - asked)
        extended = description.model_copy(update={"classes": classes, "off_by_default": off})
        self.masks = ProposalMasks(segmenter, extended)

    def forward(
        self, outputs: dict[str, Tensor], rgb: Tensor, *inputs: Tensor
    ) -> dict[str, Tensor]:
        """The other inputs are those of depth, and then OWL-ViT's image if it is needed."""
        if self.scorer is not None:
            inputs, square = inputs[:-1], inputs[-1]
            outputs = outputs | self._with_owlvit(outputs["boxes"], outputs["scores"], square)
        outputs = self.masks(outputs, rgb, *inputs)
        scores = [
            outputs["scores"].index_select(2, torch.tensor(columns)).amax(2)
            for columns in self._columns
        ]
        return outputs | {"scores": torch.stack(scores, 2)}

    def _with_owlvit(self, boxes: Tensor, scores: Tensor, square: Tensor) -> dict[str, Tensor]:
        assert self.scorer is not None
        regions = self.owlvit(square)
        more = self.scorer(regions["embeddings"], regions["shifts"], regions["scales"])
        best = more.amax(1).topk(_OWLVIT_BOXES).indices
        own = functional.pad(scores, (0, more.shape[1]))
        more = functional.pad(more.index_select(0, best), (scores.shape[2], 0))
        return {
            "boxes": torch.cat([boxes, regions["boxes"].index_select(0, best)[None]], 1),
            "scores": torch.cat([own, more[None]], 1),
        }

    def _load_owlvit(self, phrases: list[str]) -> PromptScorer:
        scorer = PromptScorer(TextEncoder().embed(phrases))
        self.owlvit = ImageNetwork(WEIGHTS.load())
        return scorer
