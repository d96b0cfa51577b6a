"""COCO's compressed run-length encoding (RLE) of masks. A robot's install has no pycocotools.

Runs go down the columns, and alternate between background and object, starting with background.
"""

from __future__ import annotations

from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

# Each character holds five bits of a signed number, the lowest first.
_BITS, _VALUE, _SIGN, _MORE, _FIRST_CHARACTER = 5, 0x1F, 0x10, 0x20, 48
_MAX_CHARACTERS = 7  # enough for 32 bits and a sign


class Rle(TypedDict):
    size: list[int]
    """The image's height and width."""
    counts: str


def encode_rle(window: tuple[slice, slice], mask: np.ndarray, size: tuple[int, int]) -> Rle:
    """A boolean mask of these rows and columns, in an image of this width and height."""
    width, height = size
    columns, rows = np.nonzero(np.diff(mask.T, prepend=False, append=False))
    changes = (window[1].start + columns) * height + window[0].start + rows
    # A run that ends one column and one that starts the next are the same run.
    changes, repeats = np.unique(changes, return_counts=True)
    changes = changes[(repeats == 1) & (changes < width * height)]
    return compress_runs(np.diff(changes, prepend=0, append=width * height), size)


def compress_runs(runs: ArrayLike, size: tuple[int, int]) -> Rle:
    """From run lengths, in an image of this width and height."""
    numbers = np.array(runs, np.int64)
    numbers[3:] -= numbers[1:-2].copy()
    shifted = numbers[:, None] >> _BITS * np.arange(_MAX_CHARACTERS)
    more = shifted >> _BITS != np.where(shifted & _SIGN, -1, 0)
    characters = _FIRST_CHARACTER + (shifted & _VALUE) + _MORE * more
    used = np.arange(_MAX_CHARACTERS) <= more.sum(1, keepdims=True)
    counts = characters[used].astype(np.uint8).tobytes().decode()
    return {"size": [int(size[1]), int(size[0])], "counts": counts}


def expand_runs(counts: str) -> list[int]:
    """The run lengths in a compressed string. A damaged one gives wrong or negative lengths."""
    runs: list[int] = []
    number = shift = 0
    for character in counts:
        code = ord(character) - _FIRST_CHARACTER
        number |= (code & _VALUE) << shift
        shift += _BITS
        if not code & _MORE:
            number -= 1 << shift if code & _SIGN else 0
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return runs
