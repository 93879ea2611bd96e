"""The one description of skipped bytes and lost rows, and the warning or error that `on_damage` makes of it."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from sensorio.base.errors import DamageWarning, DecodeError, UsageError, listing, plural, warn
from sensorio.decode.filler import FILLER_REASONS
from sensorio.decode.splitter import CUT_RECORD
from sensorio.files.input import Input
from sensorio.formats.base import OnDamage as OnDamage
from sensorio.formats.hints import why_no_frames, why_no_whole_records
from sensorio.formats.raw.plain_text import HEX_TEXT, PLAIN_TEXT
from sensorio.spec.model import Spec
from sensorio.table.log import Report, gaps_of

_WARNINGS_SHOWN = 3


def describe(
    report: Report, spec: Spec | None, source: Input, *, whole: bool = True, expected: Collection[str] = ()
) -> DecodeError | None:
    """Describe a report's gaps, and its warnings that are not `expected`. `whole` is False for the report of a part."""
    gaps = gaps_of(report)
    sentences = [_describe_gaps(report, spec, source, whole)] if len(gaps) else []
    warnings = [f"{text} ({plural(count, 'time')})." for text, count in report.warnings.items() if text not in expected]
    sentences += warnings[:_WARNINGS_SHOWN]
    if len(warnings) > _WARNINGS_SHOWN:
        sentences.append(f"The report has {plural(len(warnings) - _WARNINGS_SHOWN, 'more warning')}.")
    if not sentences:
        return None
    offset = gaps.first(1)[0].offset if len(gaps) else None
    return DecodeError(" ".join(sentences), offset, source.name)


def describe_no_table(counted: Collection[str], file: str | None) -> DecodeError:
    """Describe an input that gave no table. `counted` names the kinds of frame that it holds."""
    if not counted:
        return DecodeError("there is no data in it; check that the recording ran.", file=file)
    found = f"it gave no table, since it has only frames with no fields: {listing(sorted(counted), 6)}"
    return DecodeError(f"{found}; use a spec that describes them.", file=file)


def summarise_gaps(report: Report, *, whole: bool = True) -> str:
    """Say how much was skipped, as in `12 bytes of 4,096 in 2 gaps`. `whole` is False for the report of a part."""
    gaps = gaps_of(report)
    share = f" of {report.total_bytes:,}" if whole else ""
    return f"{plural(gaps.size, 'byte')}{share} in {plural(len(gaps), 'gap')}"


def _describe_gaps(report: Report, spec: Spec | None, source: Input, whole: bool) -> str:
    """Say what the first gap is, how much was skipped and why."""
    gaps = gaps_of(report)
    [gap] = gaps.first(1)
    header = spec.header.size if spec and spec.header else 0
    sentences = [f"{gap.reason}."]
    if spec and not spec.framings and not spec.record.struct.repeats and gap.offset >= header:
        sentences.insert(0, f"record {(gap.offset - header) // spec.size}:")
    if gaps.size:
        sentences.append(f"Skipped {summarise_gaps(report, whole=whole)}.")
    if spec and gap.reason not in (HEX_TEXT, PLAIN_TEXT):
        # A later part says nothing about the parts before it, which were valid.
        sentences += _likely_causes(report, spec, source.head, from_start=whole or gap.offset <= header)
    cut = source.cut_off or source.cut_reason
    if gap.reason != cut and cut in gaps.reasons and (gaps.rows[:, 2] == gaps.reasons.index(cut)).any():
        sentences.append(f"{cut.capitalize()}.")
    return " ".join(sentences)


def _likely_causes(report: Report, spec: Spec, head: bytes, *, from_start: bool) -> Iterator[str]:
    gaps = gaps_of(report)
    [gap] = gaps.first(1)
    header = spec.header.size if spec.header else 0
    last_offset, last_length, last_code = gaps.rows[-1].tolist()
    ends_in_cut_record = gaps.reasons[last_code] == CUT_RECORD
    is_nearly_all = from_start and gaps.size > 10 * (report.decoded_bytes - header)
    if gap.reason in FILLER_REASONS.values():
        if spec.filler is None:
            yield "If such records are data, add filler: none to the spec."
        if ends_in_cut_record:
            yield "The file ends in part of a record, so the rows after the filler may be out of step: run sensorio diagnose."
    elif gap.offset < header:
        yield f"The spec's header has {plural(header, 'byte')}; is this the right file?"
    elif spec.framings and is_nearly_all and gap.offset <= len(head):
        found = "Hardly any" if report.counts else "No"
        yield f"{found} frame of '{spec.name}' was found. {why_no_frames(spec, head)}"
    elif ends_in_cut_record:
        yield why_no_whole_records(spec, head, last_offset + last_length)
    elif not spec.framings and from_start and gaps.size > report.decoded_bytes:
        yield "That is most of the file, so the spec, its layout or its header is probably wrong: run sensorio diagnose."


def check_on_damage(on_damage: str) -> None:
    if on_damage not in ("warn", "raise", "ignore"):
        raise UsageError(f"on_damage is {on_damage!r}; use 'warn', 'raise' or 'ignore'")


def announce(error: DecodeError, on_damage: OnDamage, where: str) -> None:
    """Raise or warn. `where` names the report that lists the gaps."""
    if on_damage == "raise":
        advice = 'Pass on_damage="warn" to keep the valid data and list the gaps.'
        raise DecodeError(f"{error.message} {advice}", error.offset, error.file)
    has_gaps = error.offset is not None
    warn(f"{error} See {where}." if has_gaps else str(error), DamageWarning, error)
