"""Where results that are slow to make are kept between runs."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from rgbd_detector_ros.storage import UNFINISHED


def cached_folder(kind: str, key: object, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills for `key`. It appears whole or not at all."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parent = home / "rgbd_detector_ros" / kind
    folder = parent / hashlib.sha256(repr(key).encode()).hexdigest()[:24]
    if not folder.exists():
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent, prefix=UNFINISHED) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            build(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # else another process finished the same work first
                    raise
    return folder


def file_hash(path: Path) -> str:
    """SHA-256 of a file's content."""
    return hashlib.sha256(path.read_bytes()).hexdigest()
