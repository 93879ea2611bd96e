"""Count what becomes of a recording's instants, without preparing any input."""

from __future__ import annotations

from sensorio.recording.recording import Recording
from sensorio.recording.samples import sampler_of
from sensorio.recording.selection import select


def count_samples(recording: Recording) -> dict[str, int]:
    """Give the number of complete or masked samples, of each split, and of those dropped or masked for each reason."""
    selection = select(sampler_of(recording), recording.plan.split)
    counts = {name or "all": len(numbers) for name, numbers in selection.numbers.items()}
    for what, reasons in (("dropped", selection.dropped), ("masked", selection.masked)):
        counts |= {f"{what}: {why}": count for why, count in reasons.items()}
    return counts
