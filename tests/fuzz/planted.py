"""Overruns on purpose, compiled as the package's own kernels are, to show that the fuzzer sees them."""

import numpy as np

from sensorio.base.kernel import helper, kernel
from sensorio.base.words import copy_bytes, load16, load64, store32

LAST = {"index": 15, "helper": 15, "load64": 8, "store32": 12, "copy-from": 12, "copy-to": 12, "load16": 14}
"""For each kind of access, the last place in 16 bytes where it fits."""


@helper
def _byte(data, at):
    return data[at]


@kernel("out:uint8[] int64 int64")
def _access(data, kind, at):
    if kind == 0:
        return data[at]
    if kind == 1:
        return _byte(data, at)
    if kind == 2:
        return load64(data, at)
    if kind == 3:
        store32(data, at, 0)
    elif kind == 4:
        copy_bytes(data, 0, data, at, 4)
    elif kind == 5:
        copy_bytes(data, at, data, 0, 4)
    else:
        return load16(data, at)
    return 0


def access(kind, at):
    # The bytes lie within a larger array, so an overrun that goes unseen does no harm.
    _access(np.zeros(64, np.uint8)[16:32], list(LAST).index(kind), at)
