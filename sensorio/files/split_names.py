"""The words by which files and folders say that they hold a training, validation or test set."""

from __future__ import annotations

import re
from collections.abc import Iterable

SPLIT_OF_WORD = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_FOLDER = re.compile(rf"({'|'.join(SPLIT_OF_WORD)})(?:[-_ ]?(?:\d{{4}}|set|data|images))?")


def split_of(folders: Iterable[str]) -> str | None:
    """Return the split that the first folder such as `train`, `Valid` or `val2017` names, or None."""
    for folder in folders:
        if match := _FOLDER.fullmatch(folder.lower()):
            return SPLIT_OF_WORD[match[1]]
    return None
