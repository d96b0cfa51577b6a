"""The error that users see for bad input, and helpers for its messages."""

import logging
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

_MAX_REMEMBERED = 1000
_MAX_LISTED = 60
_warned: set[Hashable] = set()


class InputError(ValueError):
    """An image, file or setting that cannot be used. The message names the cause and the remedy."""


@contextmanager
def blame(source: object) -> Iterator[None]:
    """Put the file or topic that the input came from in front of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def kind_of(message: str) -> str:
    """The cause without its numbers, so that repeats of one fault compare equal."""
    return re.sub(r"[-+.\d]+", "", message.partition(";")[0])


def warn_once(logger: str, message: str, key: Hashable = None) -> None:
    """Log a warning unless it, or one with the same key, has been logged already."""
    if len(_warned) > _MAX_REMEMBERED:
        _warned.clear()
    if (key := key or message) not in _warned:
        _warned.add(key)
        logging.getLogger(logger).warning("%s", message)


def suggestion(name: str, choices: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest right one, or else all of them."""
    choices = list(choices)
    nearest = get_close_matches(name.lower(), choices, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {listed(choices)}"


def listed(names: Sequence[str]) -> str:
    """The names, with commas. A model's hundreds of classes would hide the message."""
    if len(names) <= _MAX_LISTED:
        return ", ".join(names)
    return f"{len(names)} classes, which `rgbd-detector models` lists for the shipped models"
