"""OWL-ViT's published weights and tokenizer, at a pinned revision."""

from __future__ import annotations

from pathlib import Path

from rgbd_detector_ros.cache import file_hash
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.networks.pretrained import Pretrained
from rgbd_detector_ros.storage import write_whole

MODEL = "google/owlvit-base-patch32"
REVISION = "cbc355fb364588351c5d51c7f74465e8e7ec6f72"
_TOKENIZER_HASHES = {
    "vocab.json": "e089ad92ba36837a0d31433e555c8f45fe601ab5c221d4f607ded32d9f7a4349",
    "merges.txt": "9fd691f7c8039210e0fced15865466c65820d09b63988b0174bfe25de299051a",
}
_REMEDY = (
    "run `rgbd-detector prepare` while there is a network, or copy model.safetensors, vocab.json "
    f"and merges.txt from https://huggingface.co/{MODEL}/tree/{REVISION} into a folder here "
    "and run `rgbd-detector prepare --owlvit-from FOLDER`"
)


class UnavailableError(InputError):
    """OWL-ViT is not on this machine, and cannot be downloaded."""


class _Weights(Pretrained):
    @property
    def remedy(self) -> str:
        return _REMEDY

    def _download(self) -> Path:
        try:
            return super()._download()
        except InputError as error:
            raise UnavailableError(str(error)) from error


WEIGHTS = _Weights(
    MODEL, "4dbe0399f0b7d7c8dddf1535a98769cc30743bebc877aea681998c8d984ce52b", REVISION
)


def tokenizer_files() -> list[Path]:
    """The vocabulary and the merges."""
    return [
        _kept_path(name) if _is_intact(_kept_path(name), name) else _download(name)
        for name in _TOKENIZER_HASHES
    ]


def keep(folder: Path | None = None) -> Path:
    """Store all three files, or their copies in `folder`, where clearing caches leaves them."""
    sources = [folder / name for name in _TOKENIZER_HASHES] if folder else tokenizer_files()
    for name, source in zip(_TOKENIZER_HASHES, sources, strict=True):
        if not _is_intact(source, name):
            raise InputError(f"{source} is missing, or is not that of {MODEL}; {_REMEDY}")
    kept = WEIGHTS.keep(folder / "model.safetensors" if folder else None)
    for name, source in zip(_TOKENIZER_HASHES, sources, strict=True):
        write_whole(_kept_path(name), source.read_bytes())
    return kept


def _kept_path(name: str) -> Path:
    return WEIGHTS._kept_path().with_suffix(f".{name}")


def _is_intact(path: Path, name: str) -> bool:
    return path.is_file() and file_hash(path) == _TOKENIZER_HASHES[name]


def _download(name: str) -> Path:
    """A pinned file that the hub's cache has needs no network."""
    from huggingface_hub import hf_hub_download

    try:
        for again in (False, True):
            path = Path(hf_hub_download(MODEL, name, revision=REVISION, force_download=again))
            if _is_intact(path, name):
                return path
    except Exception as error:  # the hub's HTTP client, and so its errors, vary by release
        raise UnavailableError(
            f"{name} of {MODEL} is not cached, and the download failed ({error}); {_REMEDY}"
        ) from error
    raise UnavailableError(f"the download is not {MODEL}'s {name}; check HF_ENDPOINT and any proxy")
