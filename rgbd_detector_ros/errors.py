"""The one error that users are meant to see."""

import re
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


def kind_of(message: str) -> str:
    """The cause without its numbers, which is the same for repeats of one fault."""
    return re.sub(r"[-+.\d]+", "", message.partition(";")[0])
