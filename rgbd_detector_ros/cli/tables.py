"""Tables on the terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column holds names, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, column in enumerate(columns):
        table.add_column(column, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


def print_detections(detections: Iterable[dict]) -> None:
    """Entries as `detect --json` prints them."""
    rows = [
        (
            each["class"],
            f"{each['score']:.2f}",
            " ".join(f"{side:4.0f}" for side in each["box"]),
            " ".join(f"{axis:5.2f}" for axis in each["position"])
            if each["position"]
            else "unknown",
        )
        for each in detections
    ]
    if rows:
        print_table(("class", "score", "box (px)", "x, y, z (m)"), rows)
    else:
        print("nothing detected")
