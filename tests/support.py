"""Short ways to write specs, and to compare what different ways of reading give."""

import shutil
import subprocess
from collections import Counter

import pytest

import sensorio

HEAD = "sensorio: 1\nname: rec\nendian: {endian}\nlayout: {layout}\n"

FRAMING = """
framing:
  sync: aa 55
  header: [id: u8, length: u8]
  length: {field: length, of: payload}
  checksum: sum8
  key: id
"""


def spec_text(body, endian="little", layout="packed"):
    """Put the four lines that every spec needs before `body`. The spec is called `rec`."""
    return HEAD.format(endian=endian, layout=layout) + body


def compile_c(command, **options):
    """Run gcc or g++, or skip the test where it is not installed."""
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.run(command, **options)


def make_spec(body, endian="little", layout="packed"):
    return sensorio.parse_spec(spec_text(body, endian, layout))


def framed_spec(body, endian="little"):
    """A spec for the frames that `frame` builds."""
    return make_spec(FRAMING + body, endian)


def frame(key, payload):
    body = bytes([key, len(payload)]) + payload
    return b"\xaa\x55" + body + bytes([sum(body) % 256])


def stored_columns(table):
    """Give the stored values as lists, with each text as bytes."""
    columns = {}
    for name in table.columns:
        raw = table.raw(name)
        is_text = raw.dtype == "u1" and len(table) and table[:1].valid(name).ndim < raw.ndim
        columns[name] = raw.copy().view(f"V{raw.shape[-1]}")[..., 0].tolist() if is_text else raw.tolist()
    return columns


def summary(*parts):
    """Join the parts of one input into plain values, and check that they account for every byte."""
    tables, gaps, counts, notes = {}, [], Counter(), Counter()
    for part in parts:
        report = part.report
        assert report.decoded_bytes + sum(gap.length for gap in report.gaps) == report.total_bytes
        gaps += [(gap.offset, gap.length, gap.reason) for gap in report.gaps]
        counts.update(report.counts)
        notes.update(report.notes)
        for name, table in part.items():
            columns = stored_columns(table) | ({} if table.time is None else {"<time>": table.time.tolist()})
            for column, values in columns.items() if len(table) else ():
                tables.setdefault(name, {}).setdefault(column, []).extend(values)
    total = sum(part.report.total_bytes for part in parts)
    return {"tables": tables, "gaps": gaps, "counts": dict(counts), "notes": dict(notes), "total": total}


def read_in_every_way(data, spec, chunk_sizes=(1, 7, 64), **options):
    """Give the summary of `read`, having checked that `iter_read` agrees with it."""
    whole = summary(sensorio.read(data, spec, on_damage="ignore", **options))
    assert whole["total"] == len(data)
    for size in chunk_sizes:
        assert summary(*sensorio.iter_read(data, spec, on_damage="ignore", chunk_size=size, **options)) == whole, size
    return whole
