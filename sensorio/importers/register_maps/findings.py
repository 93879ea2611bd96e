"""What an import must ask, and what it must tell. Both are collected, so that the user sees them all at once."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

from sensorio.base.errors import UsageError, plural


@dataclass(frozen=True)
class RowPlace:
    """A row. `sheet` is empty in a text file."""

    sheet: str
    line: int
    name: str = ""

    def __str__(self) -> str:
        return f"sheet '{self.sheet}', line {self.line}" if self.sheet else f"line {self.line}"


class UnsupportedRowError(Exception):
    """A row that no tag would match, with the reason. It is left out and listed."""


@dataclass
class Findings:
    """Questions by their topic, and the rows of each remark."""

    questions: dict[str, str] = field(default_factory=dict)
    remarks: dict[str, list[RowPlace]] = field(default_factory=dict)

    def ask(self, topic: str, where: RowPlace | None, question: str) -> None:
        """Only the first row to raise a topic is shown."""
        self.questions.setdefault(topic, f"{where}: {question}" if where else question)

    def note(self, where: RowPlace | None, remark: str) -> None:
        self.remarks.setdefault(remark, []).extend([where] if where else [])

    def leave_out(self, where: RowPlace, reason: object) -> None:
        self.note(where, f"left out: {reason}")

    def settle(self, file: str) -> None:
        if self.questions:
            listed = "".join(f"\n  {n}. {question}" for n, question in enumerate(self.questions.values(), 1))
            raise UsageError(f"{file} leaves {plural(len(self.questions), 'question')} open:{listed}")

    def warnings(self) -> list[str]:
        ordered = sorted(self.remarks.items(), key=lambda item: not item[0].startswith("left out"))
        return [f"{_lines(rows)}: {remark}" if rows else remark for remark, rows in ordered]


def _lines(rows: list[RowPlace]) -> str:
    parts = []
    for sheet in dict.fromkeys(row.sheet for row in rows):
        names = dict(sorted((row.line, row.name) for row in rows if row.sheet == sheet))
        if len(names) <= 6:
            shown = [f"{line} ({name[:40]})" if name else str(line) for line, name in names.items()]
        else:
            groups = itertools.groupby(enumerate(names), lambda pair: pair[1] - pair[0])
            runs = [[line for _, line in run] for _, run in groups]
            shown = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
        lines = f"{'lines' if len(names) > 1 else 'line'} {', '.join(shown)}"
        parts.append(f"sheet '{sheet}', {lines}" if sheet else lines)
    return "; ".join(parts)
