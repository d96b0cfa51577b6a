"""Prompts: checks a user's words, and decides whether the model or OWL-ViT answers each."""

from __future__ import annotations

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.owlvit.published import UnavailableError
from rgbd_detector_ros.inference.owlvit.scoring import PromptScorer
from rgbd_detector_ros.inference.weights import Description
from rgbd_detector_ros.names import class_name
from rgbd_detector_ros.vocabulary import (
    all_names,
    canonical_name,
    is_narrower,
    names_of_label,
    phrase,
    plain_forms,
    synonyms,
)

MAX_PROMPTS, MAX_CHARACTERS = 500, 100
Way = Literal["auto", "model", "owlvit"]
# Control characters, and the surrogates that stand for undecodable bytes in a command line.
_NOT_TEXT = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class PromptSet:
    """A detector's prompts, as class names. It never changes, so threads may share it."""

    names: tuple[str, ...] = ()
    """In the order given."""
    words: tuple[str, ...] = ()
    """The same without articles, and known words in the singular."""
    by_model: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The model's classes that answer each of these prompts."""
    scorer: PromptScorer | None = field(default=None, repr=False)
    """Has a column for each of `by_owlvit`."""

    def __len__(self) -> int:
        return len(self.names)

    @property
    def by_owlvit(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if name not in self.by_model)

    def __str__(self) -> str:
        """Which way each prompt takes."""
        trained = [
            name if classes == (name,) else f"{name} (as {' or '.join(classes)})"
            for name, classes in self.by_model.items()
        ]
        ways = {"the model answers": trained, "OWL-ViT, which is slower, answers": self.by_owlvit}
        return "; ".join(f"{way} {', '.join(names)}" for way, names in ways.items() if names)


class Router:
    """Chooses the way for each prompt, for one model."""

    def __init__(self, description: Description) -> None:
        self._weak = frozenset(description.off_by_default)
        self._by_spelling = {class_name(name): name for name in description.classes}
        self._by_meaning: dict[str, list[str]] = defaultdict(list)
        for name in description.classes:
            self._by_meaning[canonical_name(name)].append(name)
        self._words = {word for name in all_names() for word in synonyms(name)}

    def prompt_set(
        self, words: Iterable[str], way: Way, load: Callable[[list[str]], PromptScorer]
    ) -> PromptSet:
        """`load` is called only if OWL-ViT is needed, with the phrases that it must answer."""
        if way not in ("auto", "model", "owlvit"):
            raise InputError(f"no way {way!r}; choose auto, model or owlvit")
        names = parse_prompts(words)
        routed = self._route(names, way)
        if not routed.by_owlvit:
            return routed
        if way == "model":
            raise InputError(
                f"the model has no class of its own for {', '.join(routed.by_owlvit)}; "
                "let OWL-ViT answer, or fine-tune the model"
            )
        try:
            return replace(routed, scorer=load([*map(self._phrase, routed.by_owlvit)]))
        except UnavailableError as error:
            if way == "owlvit" or (fallback := self._route(names, "model")).by_owlvit:
                raise
            _log.warning("the model is poor at %s, but %s", ", ".join(routed.by_owlvit), error)
            return fallback

    def _bare(self, name: str) -> str:
        """Without an article, and in the singular if that makes it a known word."""
        forms = plain_forms(name)
        return next((f for f in forms if f in self._by_spelling or f in self._words), forms[1])

    def _route(self, names: list[str], way: Way) -> PromptSet:
        # Of several words for one thing, the first stays, so that the thing gets one box.
        by_thing: dict[str, str] = {}
        for name in names:
            word = self._bare(name)
            distinct = is_narrower(word) or self._has_own_class(word)
            first = by_thing.setdefault(word if distinct else canonical_name(word), name)
            if first != name:
                _log.info("the prompt %s is left out, because it means %s", name, first)
        classes = {name: self._classes(self._bare(name)) for name in by_thing.values()}
        askers = Counter(own for found in classes.values() for own in found)

        def by_model(name: str) -> bool:
            word, found = self._bare(name), classes[name]
            if way == "owlvit" or not found or (way == "auto" and self._weak.issuperset(found)):
                return False
            # The class `table` cannot tell a coffee table from a dining table.
            return word in self._by_spelling or not is_narrower(word) or askers[found[0]] == 1

        trained = {name: classes[name] for name in filter(by_model, classes)}
        return PromptSet((*classes,), (*map(self._bare, classes),), trained)

    def _has_own_class(self, word: str) -> bool:
        """Whether the model keeps it apart from a synonym."""
        return word in self._by_spelling and len(self._by_meaning[canonical_name(word)]) > 1

    def _classes(self, word: str) -> tuple[str, ...]:
        if word in self._by_spelling:
            return (self._by_spelling[word],)
        meanings = names_of_label(word)
        return tuple(own for meaning in meanings for own in self._by_meaning.get(meaning, ()))

    def _phrase(self, name: str) -> str:
        word = self._bare(name)
        return word.replace("_", " ") if is_narrower(word) else phrase(word)


def parse_prompts(words: Iterable[str]) -> list[str]:
    """Class names, without the empty and the repeated ones. Commas separate prompts."""
    if isinstance(words, str) or not isinstance(words, Iterable):
        words = [words]
    texts = [*islice(words, MAX_PROMPTS + 1)]
    if wrong := [text for text in texts if not isinstance(text, str)]:
        raise InputError(f"the prompt {wrong[0]!r:.40} is not text; give words, such as 'red mug'")
    pieces = ",".join(texts).split(",", MAX_PROMPTS)
    if len(pieces) > MAX_PROMPTS:
        raise InputError(f"there are more prompts than the limit of {MAX_PROMPTS}; give fewer")
    names = []
    for piece in map(str.strip, pieces):
        if len(piece) > MAX_CHARACTERS:
            raise InputError(
                f"the prompt {piece[:30]!r}... has {len(piece)} characters, and the limit is "
                f"{MAX_CHARACTERS}; use a few words, with commas between prompts"
            )
        if name := class_name(piece):
            if _NOT_TEXT.search(name) or not any(map(str.isalnum, name)):
                raise InputError(f"the prompt {piece!r} is not a word; use letters and digits")
            names.append(name)
    return [*dict.fromkeys(names)]
