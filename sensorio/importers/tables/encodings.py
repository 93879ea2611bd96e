"""Tell the encoding of a table that a spreadsheet saved, or ask for it."""

from __future__ import annotations

import codecs
import contextlib
import re

from sensorio.base.errors import UsageError
from sensorio.base.text import decode_text

_SIGNS = "°µ²³±×÷·§©®™€£¼½¾«»¿¡ºª‰…•–—‘’‚“”„´\xa0\xad"
_LETTERS = {"cp1252": "àáâãäåæçèéêëìíîïñòóôõöøùúûüÿßœ", "cp1250": "ąćęłńóśźż"}
# Korean and Russian bytes can be valid GBK too, but do not spell these.
_FREQUENT_HANZI = set("地址名称类型单位数据寄存器电压流温度功率状态值点量读写说明备注描述的时设定开关机号系频速")
_OFFERED = ("cp1252", "cp1250", "cp1251", "gbk", "big5", "shift_jis", "euc_kr")


def decode_table(data: bytes, file: str, encoding: str | None) -> str:
    if encoding is not None:
        return _decode_as(data, file, encoding)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or data[:400].count(0) > len(data[:400]) // 8:
        return decode_text(data)
    readings = {}
    for name in ("utf-8-sig", *_OFFERED):
        with contextlib.suppress(UnicodeDecodeError):
            readings[name] = data.decode(name)
        if "utf-8-sig" in readings:
            return readings[name]
    if "gbk" in readings and _is_chinese(readings["gbk"]):
        return readings["gbk"]
    for name, letters in _LETTERS.items():
        if name in readings and _is_latin(readings[name], letters):
            return readings[name]
    number, line = next((n, line) for n, line in enumerate(data.splitlines(), 1) if not line.isascii())
    word = next(word for word in re.split(rb"[,;\t]", line) if not word.isascii())[:24]
    shown = ", ".join(f"{name} ('{word.decode(name, 'replace')}')" for name in readings)
    raise UsageError(
        f"{file}: line {number} is not UTF-8, and its encoding cannot be told; "
        f"pass --encoding with {f'one such as {shown}' if shown else 'its name'}"
    )


def _decode_as(data: bytes, file: str, encoding: str) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{file}: line {line} is not {encoding}; pass another --encoding") from None
    except (LookupError, ValueError):
        raise UsageError(f"--encoding is '{encoding}'; name one such as utf-8, utf-16, cp1252 or gbk") from None


def _is_chinese(text: str) -> bool:
    wide = [c for c in text if not c.isascii()]
    pairs = [c.encode("gb2312", "ignore") for c in wide]
    if sum(b"\xa1" <= pair < b"\xd8" for pair in pairs) < 0.9 * len(pairs):
        return False
    return bool(_FREQUENT_HANZI.intersection(wide)) or all(pair < b"\xa7" for pair in pairs)


def _is_latin(text: str, letters: str) -> bool:
    known = set(letters + letters.upper() + _SIGNS)
    if any(c not in known for c in set(text) if not c.isascii()):
        return False
    # Whole words of accents, or signs inside words, are another code page's letters.
    return not re.search(r"[À-ÖØ-öø-ÿ]{4}|[a-z][¿£¥±¼¾][a-z]|[a-ln-z]³[a-z]|[a-z]{3}[³¿]|\b[³£][a-z]", text)
