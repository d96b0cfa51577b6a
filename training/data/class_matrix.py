"""The class matrix: each class's name as an embedding in OWL-ViT's text space.

The vocabulary's embeddings are stored, so that training needs no teacher. After changing the
vocabulary, write them again with `python -m rgbd_detector_training.data.class_matrix`.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from rgbd_detector_ros.networks.predictors.embedding import TEXT_WIDTH
from rgbd_detector_ros.vocabulary import all_names, canonical_name, phrase


def class_matrix(classes: Sequence[str]) -> Tensor:
    """[classes, TEXT_WIDTH]. A class without a name of its own there gets a random direction."""
    stored, rows = load_file(_path()), {}
    for name in sorted(classes, key=lambda name: name not in stored):
        # `pop`, or two synonyms that a data set keeps apart could never be told apart.
        row = stored.pop(canonical_name(name), None)
        rows[name] = _random_direction(name) if row is None else row
    return torch.stack([rows[name].half() for name in classes]).float()  # as weights are stored


def _random_direction(name: str) -> Tensor:
    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    return nn.functional.normalize(torch.randn(TEXT_WIDTH, generator=generator), dim=0)


def _path() -> Path:
    return Path(str(files("rgbd_detector_models")), "parts/text_embeddings.safetensors")


def _embed_vocabulary() -> None:
    from rgbd_detector_training.teachers.owlvit import OwlVit

    rows = OwlVit.published(int8=False).embed_text([*map(phrase, all_names())])
    save_file({name: row.half() for name, row in zip(all_names(), rows, strict=True)}, _path())


if __name__ == "__main__":
    _embed_vocabulary()
