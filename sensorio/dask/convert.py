"""Decode files into an output on a cluster, as `sensorio decode --scheduler` does."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from sensorio import __version__
from sensorio.dask.decoding import ClusterDecode, Say
from sensorio.files.locations import Location
from sensorio.formats.convert import write_parts
from sensorio.formats.job import Job
from sensorio.formats.writers.output import Output, Written


def convert_on_cluster(
    inputs: list[Location],
    job: Job,
    path: Path,
    open_output: Callable[[bool], Output],
    address: str,
    say: Say,
    *,
    strict: bool,
) -> tuple[Written | None, bool]:
    """Return what was written, or None if the output is up to date, and whether any input failed.

    `open_output` is told whether the output is still that of an earlier run, and so may be replaced.
    """
    with ClusterDecode(inputs, job.with_surveys(inputs), path, __version__) as batch:
        output = open_output(batch.made_output())
        batch.run(address, say, strict=strict)
        if batch.is_joined(output.format):
            return None, batch.failed
        parts = ((number, part) for number in range(len(inputs)) for part in batch.parts(number))
        written = write_parts(parts, [location.name for location in inputs], job, output)
        written.counted.update(batch.counted())
        batch.note_joined(output.format, written.files)
        return written, batch.failed
