"""The one error that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An image, file or setting that cannot be used. The message names the cause and the remedy."""


@contextmanager
def blame(source: object) -> Iterator[None]:
    """Put the file or topic that the input came from in front of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
