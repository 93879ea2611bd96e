"""The table of values that `sensorio capture` keeps up to date on a terminal."""

from __future__ import annotations

import collections
import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from rich import box, console, live, table, text

from sensorio.base.errors import printable
from sensorio.capture.row import Row, glance
from sensorio.decode.rows import Rows, integer_leaf, read_leaves

Refresh = Callable[[dict[str, Row], dict[str, Counter[str]]], None]

_REFRESH_SECONDS = 0.5


@contextlib.contextmanager
def live_table(shown: bool) -> Iterator[Refresh]:
    if not shown:
        yield lambda *_: None
        return
    # Loading a kernel holds up every thread, so it is done before polling starts.
    read_leaves(np.zeros(1, np.uint8), Rows(1, stride=1), [integer_leaf("u", 1, 0)])
    history: collections.deque[tuple[float, dict[str, int]]] = collections.deque(maxlen=20)
    with live.Live(console=console.Console(stderr=True), auto_refresh=False, transient=True) as screen:

        def refresh(latest: dict[str, Row], counts: dict[str, Counter[str]]) -> None:
            now = time.monotonic()
            if history and now - history[-1][0] < _REFRESH_SECONDS:
                return
            rows = {name: Counter(dict(count)) for name, count in counts.items()}
            history.append((now, {name: count.total() for name, count in rows.items()}))
            then, before = history[min(1, len(history) - 1)]
            rates = {
                name: (total - before[name]) / (now - then) if now > then else None
                for name, total in history[-1][1].items()
            }
            with contextlib.suppress(OSError):  # A closed terminal must not end the recording.
                screen.update(_table(dict(latest), rows, rates, screen.console.height - 4), refresh=True)

        yield refresh


def _table(
    latest: dict[str, Row], counts: dict[str, Counter[str]], rates: dict[str, float | None], height: int
) -> table.Table:
    """Return a line for each table, and as many tags as fit."""
    grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, caption="Ctrl-C ends the capture")
    for title in ("tag", "value", "unit", "quality", "rate"):
        # rich narrows the columns that may wrap first, so a long value gives way before a tag's name does.
        grid.add_column(title, justify="right" if title in ("value", "rate") else "left", no_wrap=title != "value")
    tags_per_table = max(0, height // len(counts) - 1)
    for name, count in itertools.islice(counts.items(), max(1, height)):
        row, rate = latest.get(name), rates[name]
        if "bytes" in count:
            speed = "" if rate is None else f"{rate:,.0f} B/s"
            state = "waiting" if not count["bytes"] else "silent" if rate == 0 else ""
            grid.add_row(_text(name), _text(f"{count['bytes']:,} bytes"), "", state, speed, style="bold")
            continue
        share = f"{100 * count['good'] // count.total()}% good" if row else "waiting"
        speed = "" if rate is None else f"{float(f'{rate:.3g}'):g} Hz"
        grid.add_row(_text(name), _text(f"{count.total():,} rows"), "", share, speed, style="bold")
        if not row:
            continue
        shown = tags_per_table - 1 if len(row) > tags_per_table else tags_per_table
        for tag, value, unit, quality in glance(row, shown):
            colour = "green" if quality == "good" else "red"
            grid.add_row(_text(f"  {tag}"), _text(_shown(value)), _text(unit), _text(quality, colour))
        if len(row) > tags_per_table > 0:
            grid.add_row(f"  and {len(row) - shown:,} more", style="dim")
    return grid


def _text(words: str, style: str = "") -> text.Text:
    return text.Text(printable(words), style, no_wrap=True, overflow="ellipsis")


def _shown(value: object) -> str:
    if isinstance(value, np.ndarray):
        first = " ".join(_shown(item) for item in value.ravel()[:3])
        return f"{first} ..." if value.size > 3 else first
    if isinstance(value, float | np.floating):
        return f"{value:.7g}"
    return "-" if value is None else str(value)
