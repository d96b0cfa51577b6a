"""The one table of class names and their synonyms, which vocabulary.yaml holds.

A word that the table lacks is a user's own class: it is its own name, and has no synonyms.
"""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from rgbd_detector_ros.names import class_name


def all_names() -> tuple[str, ...]:
    """One name for each thing in the table, sorted."""
    return tuple(sorted(_table()["names"]))


def canonical_name(word: str) -> str:
    """The table's name for the thing: "Couch" is "sofa"."""
    word = class_name(word)
    return _names_by_synonym().get(word, word)


def plain_forms(word: str) -> tuple[str, ...]:
    """The word, the word without its article, and what that may be the plural of."""
    name = class_name(word)
    plain = re.sub("^(a|an|the)_(?=.)", "", name)
    return name, plain, plain.removesuffix("s"), plain.removesuffix("es")


def synonyms(word: str) -> tuple[str, ...]:
    """Every word for the thing, its canonical name first."""
    name = canonical_name(word)
    return (name, *_table()["names"].get(name, ()))


def names_of_label(label: str) -> tuple[str, ...]:
    """The names that a data set's label may mean: VOC's "tvmonitor" is either of two."""
    name = canonical_name(label)
    return tuple(_table()["groups"].get(name, (name,)))


def is_narrower(word: str) -> bool:
    """Whether the word names only some of its things, as "armchair" does for "chair"."""
    return class_name(word) in _table()["narrower"]


def is_partial_label(word: str) -> bool:
    """Whether it is a public set's label that trains the wider name, as "dining_table" does."""
    return class_name(word) in _table()["partial_labels"]


def also_boxes(label: str) -> tuple[str, ...]:
    """Other things that a public set boxes under this label: COCO's "tv" includes monitors."""
    return tuple(_table()["also_boxes"].get(class_name(label), ()))


def phrase(word: str) -> str:
    """The thing in plain English, for a text encoder: "mouse" is "computer mouse"."""
    name = canonical_name(word)
    return _table()["phrases"].get(name, name.replace("_", " "))


@cache
def _table() -> dict[str, dict[str, Any]]:
    content = files("rgbd_detector_ros").joinpath("vocabulary.yaml").read_bytes()
    return yaml.load(content, yaml.BaseLoader)


@cache
def _names_by_synonym() -> dict[str, str]:
    return {word: name for name, words in _table()["names"].items() for word in words}
