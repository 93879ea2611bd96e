"""What every link to a device has in common. A link can only read."""

from __future__ import annotations

import abc
import collections
import contextlib
import threading
import time
from collections.abc import Iterator, Sequence

from sensorio.capture.blocks import SMALLEST_PDU
from sensorio.spec.plc import Block
from sensorio.table.quality import NO_CONNECTION


class RequestError(Exception):
    """A request that gave no data. It never leaves the capture package: it becomes the quality of a poll."""

    def __init__(self, quality: int, detail: str = "") -> None:
        super().__init__(detail)
        self.quality, self.detail = quality, detail


class Link(abc.ABC):
    """One connection or serial port. Those who share it take turns, in the order in which they asked.

    Attributes:
        sent: When the last request went out, in monotonic nanoseconds.
        pdu: The message size that an S7 agreed to.
    """

    def __init__(self) -> None:
        self.sent, self.pdu, self.is_open = 0, SMALLEST_PDU, False
        self._guard = threading.Lock()
        self._queue: collections.deque[threading.Lock] = collections.deque()

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Hold the line. A plain lock would let one busy device starve the others."""
        mine = threading.Lock()
        with self._guard:
            if self._queue:
                mine.acquire()
            self._queue.append(mine)
        mine.acquire()
        try:
            yield
        finally:
            with self._guard:
                self._queue.popleft()
                if self._queue:
                    self._queue[0].release()

    def connect(self, timeout: float) -> None:
        """Connect, unless that is done."""
        if not self.is_open:
            try:
                self._connect(timeout)
            except OSError as error:
                self._disconnect()
                raise RequestError(NO_CONNECTION, error.strerror or str(error)) from None
            self.is_open = True

    def read(self, request: Sequence[Block], timeout: float) -> list[bytes]:
        """Give exactly the bytes of each block, or raise `RequestError`. `timeout` is in seconds."""
        while True:
            reused = self.is_open
            self.connect(timeout)
            self.sent = time.monotonic_ns()
            try:
                return self._exchange(request, timeout)
            except OSError as error:
                self.close()
                if not reused:  # Devices close idle connections, so an old one gets a second try.
                    raise RequestError(NO_CONNECTION, error.strerror or str(error)) from None

    def close(self) -> None:
        self.is_open = False
        with contextlib.suppress(OSError):
            self._disconnect()

    @abc.abstractmethod
    def _connect(self, timeout: float) -> None: ...

    @abc.abstractmethod
    def _disconnect(self) -> None: ...

    @abc.abstractmethod
    def _exchange(self, request: Sequence[Block], timeout: float) -> list[bytes]:
        """Raise `OSError` if the connection is lost."""
