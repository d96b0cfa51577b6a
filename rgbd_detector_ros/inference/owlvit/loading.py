"""Loads OWL-ViT's two halves when they are first needed, and keeps them."""

from __future__ import annotations

from collections.abc import Sequence

from rgbd_detector_ros.inference.engines import EngineChoice
from rgbd_detector_ros.inference.owlvit.regions import RegionFinder
from rgbd_detector_ros.inference.owlvit.scoring import PromptScorer
from rgbd_detector_ros.inference.owlvit.text import TextEncoder


class LazyOwlVit:
    def __init__(
        self, device: str = "auto", engine: str = "auto", precision: str = "auto", threads: int = 0
    ) -> None:
        self._options = (device, engine, precision, threads)
        self._text: TextEncoder | None = None
        self._finder: RegionFinder | None = None

    @property
    def finder(self) -> RegionFinder:
        assert self._finder is not None, "`load` comes first"
        return self._finder

    def load(self, phrases: Sequence[str]) -> PromptScorer:
        """Make all that these phrases need, so that no frame fails or waits later."""
        self._text = self._text or TextEncoder()
        scorer = PromptScorer(self._text.embed(phrases))
        self._finder = self._finder or RegionFinder(EngineChoice.of(*self._options))
        return scorer
