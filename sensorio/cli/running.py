"""Run the builds of `sensorio cache` in this process, or on a cluster."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from sensorio.files.locations import Location
from sensorio.recording.cache.building import Show

Built = TypeVar("Built")


@contextlib.contextmanager
def running(
    scheduler: str | None, builds: Sequence[tuple[Callable[[Path, Show], Built], Location]]
) -> Iterator[list[Callable[[Show], Built]]]:
    """Give for each build a function that sees it through, shows its news, and gives its result or raises its error."""
    if scheduler is None:
        yield [partial(_here, *pair) for pair in builds]
        return
    from sensorio.dask.cluster import connect, submit

    with connect(scheduler) as client:
        yield [submit(client, partial(_here, build, location), location.name) for build, location in builds]


def _here(build: Callable[[Path, Show], Built], location: Location, show: Show) -> Built:
    with location.local() as path:
        return build(path, show)
