"""What a caller asked of a read, in a form that serves each file and can travel to a worker."""

from __future__ import annotations

import copy
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from sensorio.base.errors import COLLECTED
from sensorio.base.times import NO_TIME
from sensorio.decode.decoder import Feedable
from sensorio.decode.selection import Choice
from sensorio.decode.time_range import end_of
from sensorio.files.input import Source, is_capture_name
from sensorio.files.locations import Location
from sensorio.formats.registry import any_spec, open_decoder
from sensorio.formats.ros.tables import BagDecoder
from sensorio.formats.ros.time_choice import TimeChoice
from sensorio.formats.sio.descriptions import Description, find_descriptions
from sensorio.formats.sio.reader import CaptureDecoder
from sensorio.spec.load.api import SpecLike, builtin_specs, load_spec
from sensorio.table.log import Log


@dataclass(frozen=True)
class Job:
    """How to decode each input. The first four attributes are the arguments of `open_decoder`."""

    spec: SpecLike | None
    choice: Choice
    port: int | None = None
    time: TimeChoice = None
    descriptions: tuple[Description, ...] = ()
    """Those of all the captures in the stream, so that each gives the same columns."""
    expected: tuple[str, ...] = ()
    """Warnings that the caller deals with, and need not hear of."""
    same_columns: bool = True
    """Refuse a file whose tables cannot be stacked on those of the first. False if the caller joins them itself."""

    def decoder(self, source: Source) -> Feedable | BagDecoder:
        decoder = open_decoder(source, self.spec, self.choice, self.port, self.time)
        if self.descriptions and isinstance(decoder, CaptureDecoder):
            decoder.foresee(list(self.descriptions))
        return decoder

    def with_descriptions(self, locations: Sequence[Location]) -> Job:
        """Return the job for inputs that are decoded apart, of which some may be captures."""
        captures = [one for one in locations if is_capture_name(one.name) and (one.system or Path(one.path).is_file())]
        found = (description for one in captures for description in find_descriptions(one.open))
        return replace(self, descriptions=tuple(dict.fromkeys(found))) if len(captures) > 1 else self

    @property
    def counts_back(self) -> bool:
        """The time range needs a first pass, to find the last row."""
        return bool(self.choice.between and self.choice.between.counts_back)

    def times_only(self) -> Job:
        return replace(self, choice=Choice(None, ["time"]))

    def with_ends(self, parts: Iterable[Log]) -> Job:
        """Return the job with the last time on each clock, from the parts of a pass with `times_only`."""
        firsts: dict[str | None, int] = {}
        lasts: dict[str | None, dict[str, list[int]]] = defaultdict(dict)
        token = COLLECTED.set([])  # The pass that follows repeats any warning.
        try:
            for part in parts:
                for name, table in part.items():
                    if table.time is not None and len(known := table.time[table.time != NO_TIME]):
                        firsts[table.clock] = min(int(known[0]), firsts.get(table.clock, int(known[0])))
                        tables = lasts[table.clock]
                        tables[name] = [*tables.get(name, []), *known[-2:].tolist()][-2:]
        finally:
            COLLECTED.reset(token)
        choice = copy.copy(self.choice)
        assert choice.between
        ends = {clock: end_of(firsts[clock], chain(*tables.values())) for clock, tables in lasts.items()}
        choice.between = replace(choice.between, ends=ends)
        return replace(self, choice=choice)

    def portable(self) -> Job:
        """Load the spec here, so that workers need no copy of its files and a mistake in it shows once."""
        if self.spec is None or (isinstance(self.spec, str) and self.spec in builtin_specs()):
            return self
        if isinstance(self.spec, str | os.PathLike) and Path(self.spec).is_dir():
            return replace(self, spec=Path(self.spec).absolute())
        spec = any_spec(self.spec)
        return replace(self, spec="sio" if spec is load_spec("sio") else spec)  # That one is known by its identity.
