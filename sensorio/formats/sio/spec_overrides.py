"""The specs that a reader passes in place of those that a capture embeds."""

from __future__ import annotations

from collections.abc import Collection

from sensorio.base.errors import UnknownNameError, UsageError, suggest
from sensorio.spec.load.api import SpecLike, load_spec
from sensorio.spec.model import Spec
from sensorio.spec.plant import load_plant


class SpecOverrides:
    """A plant file's specs go by device. A lone spec also fits by its name, or if only one device is of its kind."""

    def __init__(self, given: SpecLike | None) -> None:
        self._specs: dict[str, Spec] = {}
        self._lone = self._used = False
        if given is None or given == "sio" or given is load_spec("sio"):
            return
        if devices := load_plant(given):
            self._specs = {device.name: device.spec for device in devices}
        else:
            spec = load_spec(given)
            self._specs, self._lone = {spec.name: spec}, True

    def spec_for(self, device: str, embedded: Spec | None, peers: Collection[str], *, plc: bool) -> Spec | None:
        """`peers` are the capture's devices of the same kind: its PLCs, or its sensors."""
        names = [device, *([embedded.name] if embedded and self._lone else [])]
        if self._lone and len(peers) == 1:
            names += [name for name, spec in self._specs.items() if bool(spec.plc) == plc]
        spec = next((self._specs[name] for name in names if name in self._specs), None)
        if spec and bool(spec.plc) != plc:
            raise _wrong_kind(spec)
        self._used |= spec is not None
        return spec or embedded

    def check(self, plcs: Collection[str], sensors: Collection[str]) -> None:
        """Refuse specs that fit nothing, as the embedded ones would silently stand."""
        if self._specs and not self._used:
            name, spec = next(iter(self._specs.items()))
            if not (plcs if spec.plc else sensors):
                raise _wrong_kind(spec)
            advice = suggest(name, [*plcs, *sensors])
            raise UnknownNameError(f"the capture has no device or spec named '{name}'; {advice}")


def _wrong_kind(spec: Spec) -> UsageError:
    device, article = ("sensor", "a") if spec.plc else ("PLC", "no")
    advice = "leave out the spec to use the embedded one"
    return UsageError(f"this is a capture of a {device}, and '{spec.name}' is {article} PLC table; {advice}")
