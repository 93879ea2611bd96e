"""The samples of a recording, while its capture is being recorded."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Self

import numpy as np
import torch

from sensorio.base.errors import UsageError
from sensorio.base.times import Duration
from sensorio.recording.live.run import LiveRun
from sensorio.recording.samples.collate import Sample, mapped
from sensorio.recording.samples.statistics import StatisticsLike
from sensorio.spec.load.api import SpecLike


class LiveSamples:
    """Records the capture that a recording names, and yields the samples that `SampleDataset` gives of it afterwards.

    Entering its `with` block starts the capture, and leaving it closes the file. The capture never waits for the loop.

    Args:
        recording: A recording file, whose `sample` has a `deadline`.
        spec: A PLC table, a sensor's spec, or the path of a plant file, which needs no `url`.
        url: As in `sensorio.record`.
        duration: Such as "10s". Without it, this runs until `stop` or the end of the block.
        append: Add to an existing capture. Only the new samples are yielded.
        force: Replace an existing capture.
        statistics: For `normalize`: a `Statistics`, or the file that one was saved to. The default is the recording's.
        folder: What the recording's paths are relative to. The default is its own folder.

    Attributes:
        channels: For each input, the name of each channel.
    """

    def __init__(
        self,
        recording: str | os.PathLike[str],
        spec: SpecLike,
        url: str | None = None,
        *,
        duration: Duration | None = None,
        append: bool = False,
        force: bool = False,
        statistics: StatisticsLike = None,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        self._run = LiveRun(recording, folder, spec, url, duration, statistics, append=append)
        self._force = force
        self._used = False
        self._samples: Iterator[Sample] | None = None
        self.channels = self._run.sampler.channels

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """How many samples so far were "dropped" and "masked" for each reason, and how many each stream was "late" for."""
        sampler = self._run.sampler
        return {"dropped": dict(+sampler.dropped), "masked": dict(+sampler.masked), "late": dict(sampler.late)}

    def stop(self) -> None:
        """End the capture, from any thread. The loop goes on until it has had the remaining samples."""
        self._run.capture.stop()

    def __enter__(self) -> Self:
        if self._used:
            raise UsageError("a LiveSamples runs once; make another, with append=True")
        self._used = True
        self._run.start(force=self._force)
        self._samples = self._run.samples()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._samples = None
        self._run.close()
        if kind is None:
            self._run.capture.check()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Sample:
        if self._samples is None:
            raise UsageError("the capture is not running; loop inside `with LiveSamples(...) as live:`")
        return mapped(lambda values: torch.from_numpy(np.array(values)), next(self._samples))
