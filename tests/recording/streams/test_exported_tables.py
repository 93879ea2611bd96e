"""What `decode` writes is a stream of a recording, with the same times on the same clock."""

import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sensorio
from sensorio.formats.writers.output import WRITERS

TIMES = [1772352000_123456789, 1772352001_000000000]


def stream(folder, entry):
    (folder / "r.yaml").write_text(f"sensorio: 1\nstreams:\n  s: {{{entry}}}\n")
    return sensorio.Recording(folder / "r.yaml")["s"]


def export(path, field, clock):
    spec = sensorio.parse_spec(
        f"sensorio: 1\nname: imu\nlayout: packed\nendian: little\ntime: {{field: {field}, clock: {clock}}}\n"
        f"fields:\n  - {field}: {{type: u64, unit: ns}}\n  - x: u8\n"
    )
    with path.open("wb") as file:
        writer = WRITERS[path.suffix[1:]](file)
        writer.write(sensorio.read(b"".join(struct.pack("<QB", time, 7) for time in TIMES), spec)["imu"])
        writer.close()


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("clock", ["utc", "local"])
@pytest.mark.parametrize("field", ["time", "time_us", "timestamp"])
def test_an_export_with_dates_needs_no_keys(tmp_path, suffix, clock, field):
    export(tmp_path / f"a.{suffix}", field, clock)
    for keys in ("", f", time: {{unit: ns, clock: {clock}}}"):
        table = stream(tmp_path, f"path: a.{suffix}{keys}")
        assert (table.time.tolist(), table.clock, table["x"].tolist()) == (TIMES, clock, [7, 7])


@pytest.mark.parametrize("clock", ["utc", "local", "boot"])
def test_an_export_with_integer_times(tmp_path, clock):
    """Version 0.1 wrote every clock's time in this way."""
    (tmp_path / "a.csv").write_text('"time","t","x"\n' + "".join(f"{time},{time},7\n" for time in TIMES))
    (tmp_path / "a.jsonl").write_text("".join(f'{{"time":{time},"t":{time},"x":7}}\n' for time in TIMES))
    fields = [
        pa.field("time", pa.int64(), metadata={"unit": "ns", "clock": clock}),
        pa.field("t", pa.uint64(), metadata={"unit": "ns"}),
        pa.field("x", pa.uint8()),
    ]
    pq.write_table(pa.table([TIMES, TIMES, [7, 7]], schema=pa.schema(fields)), tmp_path / "a.parquet")
    keys = f", time: {{unit: ns, clock: {clock}}}"
    for entry in ("a.parquet", f"a.csv{keys}", f"a.jsonl{keys}"):
        table = stream(tmp_path, f"path: {entry}")
        assert (table.time.tolist(), table.clock, table["x"].tolist()) == (TIMES, clock, [7, 7])


def test_a_further_column_of_dates_keeps_its_zone(tmp_path):
    (tmp_path / "a.csv").write_text(
        "time,received,due\n2026-03-01T08:00:00Z,2026-03-01T09:00:01+01:00,2026-03-02 08:00\n"
    )
    types = stream(tmp_path, "path: a.csv").to_arrow().schema
    assert (types.field("received").type.tz, types.field("due").type.tz) == ("UTC", None)
