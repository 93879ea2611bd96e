"""Numbers as people type them into cells. They stay exact."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction

from sensorio.base.numbers import exact_number, shown_marks

_NOTHING = {"", "-", "--", "---", "/", "\\", "n/a", "na", "n.a.", "none", "null", "nan", "无", "brak", "keine"}
_YES = {"1", "x", "y", "yes", "true", "on", "ja", "wahr", "oui", "vrai", "si", "sí", "sì", "tak", "是"}
_NO = {"0", "n", "no", "false", "off", "nein", "falsch", "non", "faux", "nie", "否"}


def normalized(text: str) -> str:
    """Replace full-width digits and typographic dashes."""
    text = re.sub(r"(?<=10)(?=⁻?[⁰¹²³⁴-⁹])", "^", text)
    return re.sub("[−–—‐]", "-", unicodedata.normalize("NFKC", text)).replace("’", "'").replace("⁄", "/").strip()


def is_blank(text: str) -> bool:
    return normalized(text).lower() in _NOTHING


def flag(text: str) -> bool | None:
    word = text.lower()
    if word in _YES:
        return True
    return False if word in _NO or is_blank(word) else None


def decimal_mark(cells: Iterable[str], default: str = "") -> str:
    """Return the mark that these cells use where it cannot group thousands, or "" if they use both."""
    marks = shown_marks(cell for cell in cells if re.fullmatch(r"[-+]?\d+[.,]\d+", cell)) or {default}
    return marks.pop() if len(marks) == 1 else ""


def number(text: str, mark: str = "") -> Fraction | None:
    """Read a number. One such as 1,000 or 1.000 is read only if the decimal `mark` is known."""
    text = normalized(text)
    if power := re.fullmatch(r"(10|2) ?(?:\^|\*\*) ?\(?([-+]?\d{1,2})\)?", text):
        return Fraction(power[1]) ** int(power[2])
    return exact_number(text, mark)


def whole(text: str) -> int | None:
    value = number(text)
    return int(value) if value is not None and value.denominator == 1 else None


def written(value: Fraction) -> int | float | str:
    """Spell a number for a spec, as a ratio where a decimal would round it."""
    if value.denominator == 1:
        return int(value)
    return float(value) if Fraction(Decimal(repr(float(value)))) == value else str(value)
