"""Device URLs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from sensorio.base.errors import UsageError, suggest

_SERIAL: dict[str, Sequence[int | str]] = {
    "baud": range(50, 10**7),
    "parity": ("N", "E", "O"),
    "stopbits": (1, 2),
    "bytesize": (7, 8),
}
_SCHEMES: dict[str, tuple[int | None, Mapping[str, Sequence[int | str]]]] = {
    "modbus": (502, {"unit": range(256)}),
    "modbus+rtu": (None, {"unit": range(1, 248)}),
    "modbus+serial": (None, {"unit": range(1, 248), **_SERIAL}),
    "s7": (102, {"rack": range(8), "slot": range(32)}),
    "serial": (None, _SERIAL),
    "udp": (None, {}),
}
_FORMS = (
    "modbus://HOST[:502], modbus+rtu://HOST:PORT, modbus+serial:///dev/ttyUSB0?baud=9600&parity=N or s7://HOST[:102]"
    " for a PLC, and serial:///dev/ttyUSB0?baud=115200 or udp://HOST:PORT for a sensor"
)


@dataclass(frozen=True)
class Url:
    """`host` is the port's name on a serial line."""

    scheme: str
    host: str
    port: int
    options: dict[str, int | str] = field(default_factory=dict, compare=False)

    @property
    def protocol(self) -> str:
        return self.scheme.partition("+")[0]

    @property
    def is_bus(self) -> bool:
        """All its units share one line, which carries one request at a time."""
        return self.scheme in ("modbus+rtu", "modbus+serial")

    def number(self, option: str, default: int) -> int:
        return int(self.options.get(option, default))

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host


def is_sensor(text: str) -> bool:
    """Tell whether a URL is one to listen on, not one to poll."""
    return text.strip().lower().startswith(("serial:", "udp:"))


def parse_url(text: str, *, sensor: bool = False) -> Url:
    if is_sensor(text) and not sensor:
        raise UsageError(f"{text} is a sensor, which cannot be polled; record it with `sensorio capture` or record()")
    try:
        parts = urlsplit(text.strip())
        serial = parts.scheme.endswith("serial")
        host, port = (unquote(parts.netloc + parts.path), 0) if serial else (parts.hostname, parts.port)
        (host or "").encode("utf-8" if serial else "idna")
    except ValueError:
        raise UsageError(f"'{text}' is no URL; write {_FORMS}") from None
    if parts.scheme not in _SCHEMES:
        raise UsageError(f"'{text}' is no device URL; write {_FORMS}")
    default_port, allowed = _SCHEMES[parts.scheme]
    port = default_port if port is None else port
    if not host or port is None or (not serial and (parts.path.strip("/") or not port)):
        raise UsageError(f"'{text}' does not have the parts of a device URL; write {_FORMS}")
    options: dict[str, int | str] = {}
    for name, word in parse_qsl(parts.query, keep_blank_values=True):
        if name not in allowed:
            raise UsageError(f"'{text}' has the unknown option '{name}'; {suggest(name, allowed)}")
        options[name] = int(word) if word.isascii() and word.isdecimal() and len(word) < 9 else word.upper()
        choices = allowed[name]
        if isinstance(options[name], str) != isinstance(choices[0], str) or options[name] not in choices:
            known = f"{choices[0]} to {choices[-1]}" if isinstance(choices, range) else " or ".join(map(str, choices))
            raise UsageError(f"'{text}' has {name}={word}; it takes {known}")
    return Url(parts.scheme, host, port, options)
