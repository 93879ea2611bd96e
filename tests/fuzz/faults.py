"""Other failures on purpose, one for each of the fuzzer's guards."""

import os
import sys

import sensorio


def fail(how):
    while how == "hang":
        pass
    if how == "network":
        sys.audit("socket.connect", None, None)  # Only the event: no socket is made.
    if how == "crash":
        os.abort()
    try:
        bytearray(3 << 30 if "memory" in how else 0)
    except MemoryError:
        if "hidden" not in how:
            raise
        raise sensorio.DecodeError("too large") from None
    raise sensorio.DecodeError("refused") if how == "refusal" else KeyError(how)
