"""Split inputs into pieces that workers decode apart: whole files, or ranges of those that can be cut."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from dask.delayed import Delayed, delayed
from dask.task_spec import DataNode
from dask.utils import parse_bytes

from sensorio.base.errors import COLLECTED, DecodeError, SensorioError, UsageError
from sensorio.decode.decoder import Decoder
from sensorio.decode.log import Log, Report, sum_reports
from sensorio.decode.ranges import Carry, Ranges, Survey
from sensorio.decode.selection import Choice
from sensorio.logs.damage import describe
from sensorio.logs.formats import any_spec, open_decoder
from sensorio.logs.locations import Location
from sensorio.logs.reading import CHUNK_SIZE, parts_of
from sensorio.logs.ros.timing import TimeChoice
from sensorio.spec.loader import SpecLike, builtin_specs, load_spec

BLOCKSIZE = 64 << 20
_LARGEST_BLOCK = 1 << 30

Made = TypeVar("Made")


@dataclass(frozen=True)
class Job:
    """How to decode each input. The attributes are the arguments of `open_decoder`."""

    spec: SpecLike | None
    choice: Choice
    port: int | None
    time: TimeChoice

    def portable(self) -> Job:
        """Load the spec here, so that workers need no copy of its files and a mistake in it shows once."""
        if self.spec is None or (isinstance(self.spec, str) and self.spec in builtin_specs()):
            return self
        if isinstance(self.spec, str | os.PathLike) and Path(self.spec).is_dir():
            return replace(self, spec=Path(self.spec).absolute())
        spec = any_spec(self.spec)
        return replace(self, spec="sio" if spec is load_spec("sio") else spec)  # That one is known by its identity.


@dataclass(frozen=True)
class Verdict:
    """What became of one input. With a `failure` it gave no rows."""

    report: Report | None = None
    damage: DecodeError | None = None
    failure: SensorioError | None = None
    warnings: tuple[str, ...] = ()


def block_bytes(blocksize: int | str | None) -> int | None:
    with contextlib.suppress(ValueError, TypeError, AttributeError, OverflowError):
        if blocksize is None or (size := parse_bytes(blocksize)) >= 1:
            return None if blocksize is None else min(size, _LARGEST_BLOCK)
    raise UsageError(f"blocksize is {blocksize!r}; give bytes from 1, a text such as '64 MiB', or None for whole files")


def constant(value: Any) -> Any:
    """Put a value in the graph once, and keep Dask from looking for tasks inside it."""
    key = f"input-{os.urandom(16).hex()}"
    return Delayed(key, {key: DataNode(key, value)})


@contextlib.contextmanager
def _named(location: Location) -> Iterator[None]:
    try:
        yield
    except DecodeError as error:
        raise DecodeError(error.message, error.offset, location.name) from None
    except SensorioError as error:
        if location.name in str(error):
            raise
        raise DecodeError(str(error), file=location.name) from None


@dataclass(frozen=True)
class Whole:
    """An input that one task decodes."""

    location: Location
    job: Job

    @contextlib.contextmanager
    def opened(self) -> Iterator[tuple[Any, Any]]:
        """Give the source and its decoder."""
        with self.location.open() as source:
            yield source, open_decoder(source, self.job.spec, self.job.choice, self.job.port, self.job.time)

    def decode(self, make: Callable[[int, Iterator[Log]], Made]) -> tuple[Made | None, Verdict]:
        reports: list[Report] = []
        heard: list[str] = []

        def parts() -> Iterator[Log]:
            for part in parts_of(source, decoder, CHUNK_SIZE):
                reports.append(part.report)
                yield part

        token = COLLECTED.set(heard)
        try:
            with _named(self.location), self.opened() as (source, decoder):
                made, report = make(0, parts()), sum_reports(reports)
                return made, Verdict(report, describe(report, decoder.spec, source), warnings=tuple(heard))
        except SensorioError as error:
            return None, Verdict(failure=error)
        finally:
            COLLECTED.reset(token)

    def cut(self, step: int | None) -> Cut | None:
        """Only plain records and frames can be cut. What is wrong with a file is for its task to report."""
        with contextlib.suppress(SensorioError):
            if step and (size := self.location.size()) > step and self.location.has_ranges():
                with self.opened() as (source, decoder):
                    mark = self.location.fetch(0, min(size, 16)).tobytes()
                    if type(decoder) is Decoder and source.head.startswith(mark):  # Or else it is compressed.
                        ranges = Ranges(decoder.spec, self.job.choice, size, step, self.location.fetch)
                        return Cut(self.location, ranges)
        return None


@dataclass(frozen=True)
class Cut:
    """An input whose ranges are surveyed, reconciled by one task, and then decoded."""

    location: Location
    ranges: Ranges

    def survey(self, number: int) -> Survey | None:
        with contextlib.suppress(SensorioError):  # Reconciling meets it again, and reports it once.
            return self.ranges.guess(number)
        return None

    def reconcile(self, *surveys: Survey | None) -> tuple[list[Carry] | None, Verdict]:
        try:
            with _named(self.location), self.location.open() as source:
                carries, report = self.ranges.reconcile(surveys)
                return carries, Verdict(report, describe(report, self.ranges.spec, source), warnings=self._growth())
        except SensorioError as error:
            return None, Verdict(failure=error)

    def _growth(self) -> tuple[str, ...]:
        """The ranges were laid out when the graph was made, which may be long before it is computed."""
        if (size := self.location.size()) <= self.ranges.size:
            return ()
        sizes = f"has grown to {size:,} bytes since it was opened, and only the first {self.ranges.size:,} are read"
        return (f"{self.location.name} {sizes}; read it again for the rest",)

    def decode(
        self, make: Callable[[int, Iterator[Log]], Made], number: int, carries: list[Carry] | None
    ) -> Made | None:
        """An error here is raised, since other ranges of the file may have given their rows already."""
        with _named(self.location):
            return None if carries is None else make(number, iter([self.ranges.decode(number, carries[number])]))


def split(
    location: Location, job: Job, step: int | None, make: Callable[[int, Iterator[Log]], Any]
) -> tuple[list[Any], Any]:
    """Give a delayed result of `make` for each piece, which is None for a bad file, and the delayed `Verdict`.

    `make` runs on a worker. It takes the number of a piece and its parts, and must use them all.
    """
    whole, maker = Whole(location, job), constant(make)
    if (cut := whole.cut(step)) is None:
        result = delayed(Whole.decode)(constant(whole), maker)
        return [result[0]], result[1]
    shared, numbers = constant(cut), range(cut.ranges.count)
    result = delayed(Cut.reconcile)(shared, *(delayed(Cut.survey)(shared, number) for number in numbers))
    carries = result[0]
    return [delayed(Cut.decode)(shared, maker, number, carries) for number in numbers], result[1]
