"""Reads the YAML header of each shipped model's card."""

from __future__ import annotations

from pathlib import Path

import yaml
from pydantic import BaseModel

from rgbd_detector_ros.inference.weights import Weights, shipped_models


class Card(BaseModel):
    name: str
    path: Path
    summary: str
    ap50: dict[str, float]
    """By test set."""
    classes: tuple[str, ...]
    off_by_default: tuple[str, ...]


def read_cards() -> list[Card]:
    cards = []
    for name, weights in shipped_models().items():
        path = weights.with_suffix(".md")
        header = yaml.safe_load(path.read_text(encoding="utf-8").split("\n---\n")[0])
        classes = Weights.load(weights).description.model_dump(
            include={"classes", "off_by_default"}
        )
        cards.append(Card(name=name, path=path, **classes, **header))
    return cards
