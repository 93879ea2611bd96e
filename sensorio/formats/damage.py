"""Tell the caller about skipped bytes and lost rows, in the way that they asked for."""

from __future__ import annotations

from collections.abc import Collection

from sensorio.base.errors import DamageWarning, DecodeError, listing, plural, warn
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


def _describe_gaps(report: Report, spec: Spec | None, source: Input, whole: bool) -> str:
    """Say what the first gap is, how much was skipped and why."""
    gaps = gaps_of(report)
    [gap] = gaps.first(1)
    header = spec.header.size if spec and spec.header else 0
    last_offset, last_length, last_code = gaps.rows[-1].tolist()
    text = gap.reason
    if spec and not spec.framings and not spec.record.struct.repeats and gap.offset >= header:
        text = f"record {(gap.offset - header) // spec.size}: {text}"
    if gaps.size:
        share = f" of {report.total_bytes:,}" if whole else ""
        text += f". Skipped {plural(gaps.size, 'byte')}{share} in {plural(len(gaps), 'gap')}"
    text += "."
    # A later part says nothing about the parts before it, which were sound.
    from_start = whole or gap.offset <= header
    if spec is None or gap.reason in (HEX_TEXT, PLAIN_TEXT):
        pass
    elif gap.reason in FILLER_REASONS.values():
        text += " If such records are data, add filler: none to the spec." if spec.filler is None else ""
        if gaps.reasons[last_code] == CUT_RECORD:
            text += " The file ends in part of a record, so the rows after the filler may be out of step: run sensorio diagnose."
    elif gap.offset < header:
        text += f" The spec's header has {plural(header, 'byte')}; is this the right file?"
    elif (
        spec.framings
        and from_start
        and gaps.size > 10 * (report.decoded_bytes - header)
        and gap.offset <= len(source.head)
    ):
        found = "Hardly any" if report.counts else "No"
        text += f" {found} frame of '{spec.name}' was found. {why_no_frames(spec, source.head)}"
    elif gaps.reasons[last_code] == CUT_RECORD:
        text += f" {why_no_whole_records(spec, source.head, last_offset + last_length)}"
    elif not spec.framings and from_start and gaps.size > report.decoded_bytes:
        text += (
            " That is most of the file, so the spec, its layout or its header is probably wrong: run sensorio diagnose."
        )
    if gaps.reasons[last_code] == source.cut_off != gap.reason:
        text += f" {source.cut_off.capitalize()}."
    return text


def announce(error: DecodeError, on_damage: OnDamage, where: str) -> None:
    """Raise or warn. `where` names the report that lists the gaps."""
    if on_damage == "raise":
        advice = 'Pass on_damage="warn" to keep the valid data and list the gaps.'
        raise DecodeError(f"{error.message} {advice}", error.offset, error.file)
    has_gaps = error.offset is not None
    warn(f"{error} See {where}." if has_gaps else str(error), DamageWarning)
