"""Serial ports and UDP sockets that a sensor sends to. They can only be read, and raise `OSError` when they are lost."""

from __future__ import annotations

import contextlib
import select
import socket
import time

from sensorio.capture.urls import Url

_PATIENCE = 0.05
_BUFFERS = (64 << 20, 16 << 20, 4 << 20, 1 << 20)
_LARGEST_DATAGRAM = 1 << 16


class UdpPort:
    """Listens on exactly the URL's address, and takes datagrams from any sender.

    Attributes:
        sender: The address and port of the last datagram.
    """

    def __init__(self, url: Url) -> None:
        family, kind, protocol, _, address = socket.getaddrinfo(url.host, url.port, type=socket.SOCK_DGRAM)[0]
        self._socket = socket.socket(family, kind, protocol)
        try:
            for size in _BUFFERS:  # Linux gives as much as it allows; macOS refuses what is too much.
                with contextlib.suppress(OSError):
                    self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)
                    break
            self._socket.bind(address)
        except OSError:
            self._socket.close()
            raise
        self._socket.settimeout(_PATIENCE)
        self.sender = ("", 0)

    def read(self) -> tuple[bytes, int]:
        """Wait briefly. Give what came, if anything, and the monotonic time at which it did."""
        try:
            data, sender = self._socket.recvfrom(_LARGEST_DATAGRAM)
        except TimeoutError:
            return b"", 0
        self.sender = sender[:2]
        return data, time.monotonic_ns()

    def has_more(self) -> bool:
        return bool(select.select([self._socket], [], [], 0)[0])

    def close(self) -> None:
        self._socket.close()


class SerialPort:
    """Opening it drops the bytes that came before."""

    def __init__(self, url: Url) -> None:
        import serial

        try:
            self._port = serial.Serial(
                url.host,
                url.number("baud", 9600),
                url.number("bytesize", 8),
                str(url.options.get("parity", "N")),
                url.number("stopbits", 1),
                timeout=_PATIENCE,
                exclusive=True,  # Two readers would each get some of the bytes.
            )
        except Exception as error:  # A port that vanishes while it is set up raises the errors of termios, too.
            raise OSError(getattr(error, "strerror", None) or str(error)) from None

    def read(self) -> tuple[bytes, int]:
        """Wait briefly. Give what came, if anything, and the monotonic time at which it began to."""
        data, arrived = self._port.read(1), time.monotonic_ns()
        with contextlib.suppress(OSError):  # Keep the first byte. The next read fails as well.
            data += self._port.read(self._port.in_waiting) if data else b""
        return data, arrived

    def has_more(self) -> bool:
        with contextlib.suppress(OSError):
            return bool(self._port.in_waiting)
        return False

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._port.close()


def open_port(url: Url) -> UdpPort | SerialPort:
    return UdpPort(url) if url.scheme == "udp" else SerialPort(url)
