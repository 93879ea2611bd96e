"""Pair the files of two streams by what tells each from the others of its stream: usually its number."""

from __future__ import annotations

import itertools
import os
import re

import numpy as np

from sensorio.base.arrays import Array
from sensorio.recording.streams.model import RowFiles

_EXTENSIONS = re.compile(r"(?:\.[A-Za-z][A-Za-z0-9]*)+$")
_WORDS = re.compile(r"\d+|[^\W\d_]+")

Key = tuple[int | str, ...]


def paired_by_name(lead: RowFiles, other: RowFiles) -> Array | None:
    """Return the row of `other` for each row of `lead`, or -1. Return None if no names pair, so that only the order can."""
    if not (lead.one_each and other.one_each):
        return None
    wanted, offered = _keys(lead), _keys(other)
    rows = _partners(wanted, offered)
    if rows is not None and (rows >= 0).any():
        return rows
    # A name may hold more than its number, such as a time, which the two streams need not share.
    for ours, theirs in itertools.product(_each_word(wanted), _each_word(offered)):
        rows = _partners(ours, theirs)
        if rows is not None and len(set(ours)) == len(ours) and (rows >= 0).sum() > min(len(ours), len(theirs)) / 2:
            return rows
    return None


def _partners(wanted: list[Key], offered: list[Key]) -> Array | None:
    rows = {key: row for row, key in enumerate(offered)}
    return np.array([rows.get(key, -1) for key in wanted], np.int64) if len(rows) == len(offered) else None


def _each_word(keys: list[Key]) -> list[list[Key]]:
    return [[(word,) for word in words] for words in zip(*keys, strict=False)]


def _keys(files: RowFiles) -> list[Key]:
    """Return the numbers and words of each path, without those that all the stream's paths have in that place."""
    names = [_EXTENSIONS.sub("", os.fsdecode(path)) for path in files.paths[files.places]]
    keys = [tuple(int(word) if word.isdecimal() else word for word in _WORDS.findall(name)) for name in names]
    shared = set.intersection(*(set(enumerate(key)) for key in keys)) if keys else set()
    return [tuple(word for place, word in enumerate(key) if (place, word) not in shared) for key in keys]
