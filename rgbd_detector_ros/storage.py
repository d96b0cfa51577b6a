"""Writing files that a crash or a full disk cannot leave half written."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from rgbd_detector_ros.errors import InputError

UNFINISHED = "unfinished-"
"""The name prefix of files and folders that are still being written."""


def write_whole(path: Path, content: bytes) -> None:
    """Write atomically: afterwards the file has either its old content or all of the new."""
    draft = path.with_name(UNFINISHED + uuid.uuid4().hex)
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}; check the folder and its free space"
        ) from error
    finally:
        with suppress(OSError):  # it may never have been made, as when its folder is a file
            draft.unlink()
