"""Split inputs into pieces that workers decode apart: whole files, or ranges of those that can be cut."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from dask.delayed import delayed
from dask.utils import parse_bytes

from sensorio.base.errors import COLLECTED, DecodeError, FileError, SensorioError, UsageError
from sensorio.dask.links import FileLink, constant
from sensorio.decode.ranges import Carry, Ranges, Survey
from sensorio.files.locations import Location
from sensorio.formats.base import CHUNK_SIZE, OptionError, Reader
from sensorio.formats.damage import describe
from sensorio.formats.job import Job
from sensorio.formats.joining import with_gaps
from sensorio.formats.registry import open_file
from sensorio.table.log import Gaps, Log, Report, gaps_of

BLOCKSIZE = 64 << 20
_LARGEST_BLOCK = 1 << 30

Result = TypeVar("Result")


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


@contextlib.contextmanager
def _named(location: Location) -> Iterator[None]:
    try:
        yield
    except DecodeError as error:
        raise DecodeError(error.message, error.offset, location.name) from None
    except (FileError, OptionError):  # These name the input already.
        raise
    except SensorioError as error:
        raise DecodeError(str(error), file=location.name) from None


@dataclass(frozen=True)
class WholeInput:
    """An input that one task decodes."""

    location: Location
    job: Job

    @contextlib.contextmanager
    def opened(self) -> Iterator[Reader]:
        with open_file(self.location) as source:
            yield self.job.open(source)

    def decode(self, make: Callable[[int, Iterator[Log]], Result], link: FileLink) -> tuple[Result | None, Verdict]:
        warnings: list[str] = []
        token = COLLECTED.set(warnings)
        try:
            with _named(self.location), link.reader(self.location, self.job) as reader:
                result = make(0, reader.parts(CHUNK_SIZE))
                report = reader.report
                gaps = gaps_of(report)
                rows = gaps.rows.copy()
                rows[:, 0] = np.maximum(0, rows[:, 0] - len(reader.before.tail))
                report = with_gaps(report, Gaps(rows, gaps.reasons))
                return result, Verdict(report, reader.damage(), warnings=tuple(warnings))
        except SensorioError as error:
            return None, Verdict(failure=error)
        finally:
            COLLECTED.reset(token)

    def cut(self, step: int | None) -> SplitInput | None:
        """Only plain records and frames can be cut. What is wrong with a file is for its task to report."""
        with contextlib.suppress(SensorioError):
            if step and (size := self.location.size()) > step and self.location.has_ranges():
                with self.opened() as reader:
                    if not reader.source.is_compressed:
                        ranges = reader.split(self.job.choice, size, step, self.location.fetch)
                        return SplitInput(self.location, ranges) if ranges else None
        return None


@dataclass(frozen=True)
class SplitInput:
    """An input whose ranges are surveyed, reconciled by one task, and then decoded."""

    location: Location
    ranges: Ranges

    def survey(self, number: int) -> Survey | None:
        with contextlib.suppress(SensorioError):  # Reconciling meets it again, and reports it once.
            return self.ranges.guess(number)
        return None

    def reconcile(self, link: FileLink, *surveys: Survey | None) -> tuple[list[Carry] | None, Verdict]:
        if not link.stands_alone:
            return None, Verdict()
        try:
            with _named(self.location), open_file(self.location) as source:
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
        self, make: Callable[[int, Iterator[Log]], Result], number: int, carries: list[Carry] | None
    ) -> Result | None:
        """An error here is raised, since other ranges of the file may have given their rows already."""
        with _named(self.location):
            return None if carries is None else make(number, iter([self.ranges.decode(number, carries[number])]))


def split(
    location: Location, job: Job, step: int | None, make: Callable[[int, Iterator[Log]], Any], link: Any
) -> tuple[list[Any], Any]:
    """Return a delayed result of `make` for each piece, which is None for a bad file, and the delayed `Verdict`.

    `make` runs on a worker. It takes the number of a piece and its parts, and must use them all. `link` is delayed.
    """
    whole = WholeInput(location, job)
    maker = constant(make)
    if (cut := whole.cut(step)) is None:
        result = delayed(WholeInput.decode)(constant(whole), maker, link)
        return [result[0]], result[1]
    shared = constant(cut)
    numbers = range(cut.ranges.count)
    surveys = [delayed(SplitInput.survey)(shared, number) for number in numbers]
    result = delayed(SplitInput.reconcile)(shared, link, *surveys)
    carries = result[0]
    pieces = [delayed(SplitInput.decode)(shared, maker, number, carries) for number in numbers]
    linked = delayed(_decode_if_linked)(constant(whole), maker, link)
    return [delayed(_either)(linked[0], pieces[0]), *pieces[1:]], delayed(_either)(linked[1], result[1])


def _decode_if_linked(whole: WholeInput, make: Callable[[int, Iterator[Log]], Any], link: FileLink) -> tuple[Any, Any]:
    """Ranges know only their own file, so a file that is tied to another is decoded as its first piece."""
    return (None, None) if link.stands_alone else whole.decode(make, link)


def _either(first: Any, second: Any) -> Any:
    return second if first is None else first
