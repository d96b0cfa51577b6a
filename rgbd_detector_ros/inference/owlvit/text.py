"""OWL-ViT's text half: from words to unit embeddings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from rgbd_detector_ros.cache import cached_folder, evict
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.owlvit.published import (
    REVISION,
    WEIGHTS,
    UnavailableError,
    tokenizer_files,
)
from rgbd_detector_ros.networks.owlvit import MAX_TOKENS, TextNetwork
from rgbd_detector_ros.storage import write_whole
from rgbd_detector_ros.vocabulary import phrase

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_TEMPLATES = ("a photo of a {}", "a {}")
MAX_PROMPT_TOKENS = MAX_TOKENS - 6  # the longer template has four, and the start and end one each
_START, _END = 49406, 49407
# How CLIP splits text before its byte-pair encoding: contractions, words, digits and punctuation.
_PIECES = r"'(?:[stmd]|re|ve|ll)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"
_CACHE, _CACHE_BYTES = "text", 20 * 10**6


class TextEncoder:
    """It runs in PyTorch on the CPU, and is loaded only for words that no cache has."""

    def __init__(self) -> None:
        self._known = {phrase(name): row for name, row in vocabulary_embeddings().items()}

    def embed(self, phrases: Sequence[str]) -> Tensor:
        """[phrases, width]. The vocabulary's are shipped, and all others are cached on disk."""

        def store(folder: Path) -> None:
            write_whole(folder / "text.safetensors", save({"rows": self.encode(new)}))

        if new := sorted(set(phrases).difference(self._known)):
            folder = cached_folder(_CACHE, (REVISION, _TEMPLATES, new), store)
            rows = load_file(folder / "text.safetensors")["rows"].clone()
            self._known.update(zip(new, rows, strict=True))
            evict(_CACHE, _CACHE_BYTES)
        return torch.stack([self._known[text] for text in phrases])

    @torch.no_grad()
    def encode(self, phrases: Sequence[str]) -> Tensor:
        """`embed` without any cache."""
        by_length = defaultdict(list)
        for row, text in enumerate(phrases):
            for template in _TEMPLATES:
                tokens = self.tokenize(template.format(text))
                if len(tokens) > MAX_TOKENS:
                    raise InputError(
                        f"the prompt {text!r} has {len(self.tokenize(text)) - 2} tokens, and "
                        f"OWL-ViT's limit is {MAX_PROMPT_TOKENS}; use a few English words"
                    )
                by_length[len(tokens)].append((row, tokens))
        total = torch.zeros(len(phrases), len(self._network.projection))
        for batch in by_length.values():
            rows, sentences = map(torch.tensor, zip(*batch, strict=True))
            total.index_add_(0, rows, self._network(sentences))
        return nn.functional.normalize(total, dim=1)

    def tokenize(self, sentence: str) -> list[int]:
        return [_START, *self._tokenizer.encode(sentence).ids, _END]

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        try:  # an installation from before prompts lacks it, and must still detect
            from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
        except ModuleNotFoundError as error:
            raise UnavailableError("new words need `pip install tokenizers`") from error
        vocabulary, merges = map(str, tokenizer_files())
        tokenizer = Tokenizer(models.BPE.from_file(vocabulary, merges, end_of_word_suffix="</w>"))
        tokenizer.normalizer = normalizers.Lowercase()
        split = pre_tokenizers.Split(Regex(_PIECES), "removed", invert=True)
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
        return tokenizer

    @cached_property
    def _network(self) -> TextNetwork:
        return TextNetwork(WEIGHTS.load())


def vocabulary_embeddings_path() -> Path:
    return Path(str(files("rgbd_detector_models")), "parts/text_embeddings.safetensors")


@cache
def vocabulary_embeddings() -> dict[str, Tensor]:
    """By name, sorted."""
    stored = load_file(vocabulary_embeddings_path())
    return {name: stored[name].float() for name in sorted(stored)}
