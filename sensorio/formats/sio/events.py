"""Read the events of a capture, and nothing else of it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from sensorio.base.errors import DecodeError
from sensorio.decode.ledger import Ledger
from sensorio.decode.splitter import FrameCutter
from sensorio.files.input import InputLike, open_input
from sensorio.formats.sio import layout as sio
from sensorio.spec.load.api import load_spec

_CHUNK = 8 << 20


def read_events(path: InputLike, text: str) -> Iterator[dict[str, Any]]:
    """Yield the keys of each event that has this text. A file that is no capture has none."""
    with open_input(path) as source:
        waiting = np.empty(0, np.uint8)
        final = not sio.is_capture(source.head)
        while not final:
            chunk = np.empty(_CHUNK, np.uint8)
            filled = source.fill(chunk)
            data = np.concatenate([waiting, chunk[:filled]])
            final = filled < _CHUNK
            found, used = FrameCutter(load_spec("sio"), Ledger()).cut(data, 0, final)
            waiting = data[used:]
            if "event" not in found:
                continue
            rows = found["event"].rows
            for start, size in zip(rows.starts.tolist(), rows.sizes.tolist(), strict=True):
                try:
                    keys = json.loads(bytes(data[start + sio.HEAD : start + size]))
                    wanted = keys["text"] == text
                except (ValueError, KeyError, TypeError, RecursionError) as error:
                    problem = f"an event frame has a valid checksum but makes no sense ({error})"
                    raise DecodeError(problem, file=source.name) from None
                if wanted:
                    yield keys
