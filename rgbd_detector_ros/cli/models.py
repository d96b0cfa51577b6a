"""`rgbd-detector models`."""

import json
import textwrap
from collections.abc import Sequence

from rgbd_detector_ros.cli import options
from rgbd_detector_ros.cli.tables import print_table


def models(as_json: options.Json = False) -> None:
    """List the shipped models with their classes and scores."""
    from rgbd_detector_ros.inference.cards import read_cards

    cards = read_cards()
    if as_json:
        print(json.dumps([card.model_dump(mode="json") for card in cards]))
        return
    sets = list(dict.fromkeys(name for card in cards for name in card.ap50))
    print_table(
        ("model", *(f"{name} AP50" for name in sets)),
        [(card.name, *(str(card.ap50.get(name, "")) for name in sets)) for card in cards],
    )
    for card in cards:
        print(f"\n{card.name}: {card.summary}\n  card: {card.path}")
        on = sorted(set(card.classes).difference(card.off_by_default))
        _print_names(f"{len(on)} classes", on)
        if card.off_by_default:
            _print_names(f"{len(card.off_by_default)} more, if asked for", card.off_by_default)


def _print_names(heading: str, names: Sequence[str]) -> None:
    text = f"{heading}: {', '.join(names)}"
    print(textwrap.fill(text, 80, initial_indent="  ", subsequent_indent="  "))
