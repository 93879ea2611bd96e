"""Count what becomes of a recording's instants, without preparing any input."""

from __future__ import annotations

from sensorio.recording.recording import Recording
from sensorio.recording.samples.sampler import no_samples
from sensorio.recording.samples.samples import sampler_of
from sensorio.recording.samples.selection import select


def count_samples(recording: Recording) -> dict[str, int]:
    """Give the number of complete or masked samples, of each split, and of those dropped or masked for each reason."""
    sampler = sampler_of(recording)
    selection = select(sampler, recording.plan.split)
    if selection.why_empty and sampler.moments.count:
        raise no_samples(sampler, selection.why_empty)
    counts = {name or "all": len(numbers) for name, numbers in selection.numbers.items()}
    for what, reasons in (("dropped", selection.dropped), ("masked", selection.masked)):
        counts |= {f"{what}: {why}": count for why, count in reasons.items()}
    return counts
