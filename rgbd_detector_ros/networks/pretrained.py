"""Published weights, fetched from the Hugging Face hub once and checked against their hash."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from rgbd_detector_ros.cache import file_hash
from rgbd_detector_ros.errors import InputError

MEAN_COLOUR = (123.675, 116.28, 103.53)
COLOUR_SPREAD = (58.395, 57.12, 57.375)
"""ImageNet's, by which the published colour streams expect their input to be normalised."""

_FILE = "model.safetensors"


@dataclass(frozen=True)
class Pretrained:
    repository: str
    sha256: str

    def load(self) -> dict[str, Tensor]:
        path = self._fetch()
        if file_hash(path) != self.sha256:
            raise InputError(
                f"{path} is not the {self.repository} that the models were trained on; "
                f"fetch it again with `hf download {self.repository} {_FILE} --force-download`"
            )
        return load_file(path)

    def _fetch(self) -> Path:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        cached = try_to_load_from_cache(self.repository, _FILE)
        if isinstance(cached, str):
            return Path(cached)
        try:
            return Path(hf_hub_download(self.repository, _FILE))
        except Exception as error:  # the hub's HTTP client, and so its errors, vary by release
            raise InputError(
                f"{self.repository} is not cached and could not be downloaded ({error}). With a "
                f"network, run `hf download {self.repository} {_FILE}`; for an offline robot, "
                "then copy ~/.cache/huggingface to it"
            ) from error


DINOV2_SMALL = Pretrained(
    "facebook/dinov2-small", "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
)
RESNET18 = Pretrained(
    "timm/resnet18.a1_in1k", "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
)
VGG16 = Pretrained(
    "timm/vgg16.tv_in1k", "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8"
)
