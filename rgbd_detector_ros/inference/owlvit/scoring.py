"""Calibrated scores for OWL-ViT's regions: the probability that a box is right.

Its own scores are low, and a thing gets a fair one for the names of similar things. So a word is
also judged against the vocabulary's names, which makes one formula fit words of any kind.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbd_detector_ros.inference.owlvit.regions import Regions, region_logits
from rgbd_detector_ros.inference.owlvit.text import vocabulary_embeddings

# From `benchmarks/prompts.py calibrate`.
_WEIGHTS, _BIAS = (1.18, 0.87, 0.36), 4.92
_SYNONYM_COSINE = 0.75


class PromptScorer(nn.Module):
    def __init__(self, text: Tensor) -> None:
        """`text` has a unit embedding for each prompt."""
        super().__init__()
        vocabulary = torch.stack([*vocabulary_embeddings().values()])
        self.text = nn.Buffer(torch.cat([text, vocabulary]))
        self.rivals = nn.Buffer((vocabulary @ text.T < _SYNONYM_COSINE).float())
        self.weights = nn.Buffer(torch.tensor(_WEIGHTS))

    def forward(self, embeddings: Tensor, shifts: Tensor, scales: Tensor) -> Tensor:
        """[N, prompts], from the fields of `Regions`."""
        features = self.features(region_logits(embeddings, shifts, scales, self.text))
        return (features @ self.weights + _BIAS).sigmoid()

    def scores(self, regions: Regions) -> Tensor:
        return self(*(torch.tensor(array).float() for array in regions[1:]))

    def features(self, logits: Tensor) -> Tensor:
        """[N, prompts, 3], from the logits for `text`.

        They are the prompt's logit, its log share of a softmax with its rivals, and the region's
        mean logit, which tells objects from background.
        """
        own, names = logits.split([self.rivals.shape[1], len(self.rivals)], 1)
        peak = logits.amax(1, keepdim=True)
        total = (own - peak).exp() + (names - peak).exp() @ self.rivals
        share = own - peak - total.clamp(min=1e-30).log()
        return torch.stack([own, share, names.mean(1, keepdim=True).expand_as(own)], 2)
