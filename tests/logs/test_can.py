import json
import random
import struct
import warnings

import can
import cantools
import numpy as np
import pytest
from typer.testing import CliRunner

import sensorio
from sensorio.cli.app import app
from sensorio.importers.dispatch import import_text

DBC = """VERSION ""
BO_ 256 Motor: 3 ECU
 SG_ speed : 7|16@0+ (0.5,-10) [0|0] "°/s" ECU
 SG_ channel : 16|2@1+ (1,0) [0|0] "" ECU
BO_ 2147483904 Wide: 12 ECU
 SG_ last : 88|8@1- (1,0) [0|0] "" ECU
BO_ 5 Empty: 0 ECU
VAL_ 256 channel 0 "off" 1 "on" 2 "off";
"""
LOG = b"""(1700000000.123456789) can1 100#010201
(1700000000.2)  vcan1 100#0004020A T\r
(1700000000.3) can1 100#01

(1700000000.4) can1 00000100##10000000000000000000000fe R
(1700000000.5) can1 100#R3
(1700000000.6) can1 20000100#0000000000000000
(1700000000.7) can1 102#1122334455667788_C
(1700000000.8) can1 00000102#
(1700000000.9) can1 005#"""


def write(folder, text=DBC):
    (folder / "bus.dbc").write_bytes(text.encode("cp1252"))
    return folder / "bus.dbc"


def quietly(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sensorio.import_spec(path)


@pytest.mark.parametrize(
    ("log", "dbc"),
    [
        ("tesla_candump.log", None),
        ("tesla_candump.log", "tesla_bms_mux"),
        ("tesla_candump.log", "tesla_can_2019"),
        ("tesla_converted.asc", None),
        ("tesla_converted.blf", None),
    ],
)
def test_real_logs(shared_data, log, dbc):
    """Their `_time` is float seconds, and their multiplexed columns leave out the rows that ours have as missing."""
    folder = shared_data / "logs/can"
    streams = json.loads((folder / f"{log}{f'.{dbc}' if dbc else ''}.expected.json").read_text())["streams"]
    read = sensorio.read(folder / log, quietly(folder / f"{dbc or 'tesla_powertrain'}.dbc"))
    assert read.report.counts == {name: stream["count"] for name, stream in streams.items()}
    assert set(read) == {name for name, stream in streams.items() if stream.get("columns")}
    for name, table in read.items():
        for column, facts in streams[name]["columns"].items():
            values = table.time / 1e9 if column == "_time" else table[column][table.valid(column)].astype(float)
            expected = [facts["first"], facts["last"], facts["sum"]]
            assert [values[0], values[-1], values.sum()] == pytest.approx(expected, rel=1e-12, abs=1e-9)


def test_every_kind_of_line(tmp_path):
    log = sensorio.read(LOG, write(tmp_path))
    motor = log["Motor"]
    assert (motor.time.tolist(), motor.clock) == ([1700000000123456789, 1700000000200000000], "utc")
    assert (motor["speed"].tolist(), motor.units["speed"]) == ([119, -8], "°/s")
    assert motor["channel"].tolist() == [1, 1000]
    assert motor.to_pandas()[["channel", "channel_"]].to_numpy().tolist()[0] == ["can1", "on"]
    assert len(motor.where(channel="vcan1")) == 1
    assert log["Wide"]["last"].tolist() == [-2]
    others = dict.fromkeys(("Wide", "Empty", "remote frame", "error frame", "0x102", "0x00000102"), 1)
    assert log.report.counts == {"Motor": 3, **others}
    assert log.report.notes == {
        "Motor: the frame is longer than its 3 bytes": 1,
        "Motor: the frame is shorter than its 3 bytes, and gives no row": 1,
    }
    assert log.report.decoded_bytes == len(LOG)


def test_choices_and_the_imported_yaml(tmp_path):
    (tmp_path / "bus.yaml").write_text(import_text(write(tmp_path))[0])
    between = (1700000000200000000, None)
    log = sensorio.read(LOG, tmp_path / "bus.yaml", messages="Motor", columns="speed", between=between)
    assert (list(log), log["Motor"].columns, log["Motor"]["speed"].tolist()) == (["Motor"], ["speed"], [-8])
    empty = sensorio.read(b"(1.5) can0 100#000000\n", tmp_path / "bus.yaml", messages="Wide")["Wide"]
    assert (len(empty), empty.clock) == (0, None)
    with pytest.raises(sensorio.SensorioError, match="pass the DBC"):
        sensorio.read(LOG)
    with pytest.raises(sensorio.SensorioError, match="pass a DBC"):
        sensorio.read(LOG, "ubx")


@pytest.mark.parametrize(
    "bad",
    [
        *(b"(1.0) can0 " + frame for frame in (b"100#01020", b"100#01g203", b"1000#010203", b"900#00", b"100##")),
        b"(1.0) can0 100#" + b"00" * 9,
        b"(1.0) can0 100##0" + b"00" * 65,
        b"(1.0) can0 100#010203 X",
        b"(1.0) can0 100#01(1.1) can0 100#010203",
        b"(99999999999.0) can0 100#010203",
        b"(1.) can0 100#010203",
        pytest.param(b"\0" * (3 << 20), id="zeros"),
    ],
)
def test_a_bad_line_is_a_gap(tmp_path, bad):
    good = b"(1.0) can0 100#010203\n"
    log = sensorio.read(good + bad + b"\n" + good, write(tmp_path), on_damage="ignore")
    assert [(gap.offset, gap.length) for gap in log.report.gaps] == [(len(good), len(bad) + 1)]
    assert log["Motor"]["speed"].tolist() == [119, 119]


@pytest.mark.parametrize(("copies", "chunk"), [(5, 1), (20, 37), (8000, 300_000)])
def test_damage_in_any_chunks(tmp_path, copies, chunk):
    data, draw, spec = bytearray((LOG + b"\n") * copies), random.Random(copies), quietly(write(tmp_path))
    for _ in range(min(2 * copies, 500)):
        data[draw.randrange(400, len(data))] = draw.randrange(256)
    whole = sensorio.read(data, spec, on_damage="ignore")
    parts = list(sensorio.iter_read(data, spec, on_damage="ignore", chunk_size=chunk))
    assert whole.report.total_bytes == len(data)
    assert [gap for part in parts for gap in part.report.gaps] == whole.report.gaps
    for column in ("speed", "channel", "log_time"):
        joined = np.concatenate([part["Motor"][column] for part in parts if "Motor" in part])
        assert np.array_equal(joined, whole["Motor"][column])


@pytest.mark.parametrize("seed", range(4))
def test_random_signals_against_cantools(tmp_path, seed):
    draw, blocks, tails = random.Random(seed), ['VERSION ""'], []
    for number in range(1, 30):
        size, key = draw.choice([8, 8, 12, 64]), number | draw.getrandbits(1) << 31
        blocks += [f"BO_ {key} M{number}: {size} E", ' SG_ top M : 0|2@1+ (1,0) [0|0] "" E']
        blocks += [' SG_ inner m1M : 2|3@1+ (1,0) [0|0] "" E']
        tails += [f"SG_MUL_VAL_ {key} inner top 1-1;"]
        for index, (selector, value) in enumerate(
            [("top", "0-0, 2-2"), ("top", "3-3"), ("inner", "1-4"), ("inner", "6-7")]
        ):
            floating, big = draw.random() < 0.25, draw.getrandbits(1)
            width = draw.choice([32, 64] if size > 8 else [32]) if floating else draw.randint(1, min(64, 8 * size - 8))
            start = draw.randint(8, 8 * size - width) ^ 7 * big
            scaling = draw.choice(["1,0", "1,0", "0.25,-40", "1e-05,0", "-3,7.5"])
            blocks += [
                f' SG_ s{index} m{value[0]} : {start}|{width}@{1 - big}{draw.choice("+-")} ({scaling}) [0|0] "" E'
            ]
            tails += [f"SG_MUL_VAL_ {key} s{index} {selector} {value};"]
            tails += [f"SIG_VALTYPE_ {key} s{index} : {width // 32};"] * floating
    path = write(tmp_path, "\n".join(blocks + tails) + "\n")
    lines, expected = [], {}
    for message in cantools.database.load_file(path, strict=False).messages:
        for _ in range(30):
            first = draw.randrange(4) | draw.choice([1, 2, 4, 6, 7]) << 2
            payload = bytes([first]) + draw.randbytes(message.length - 1)
            digits = 8 if message.is_extended_frame else 3
            lines.append(
                f"(1.0) can0 {message.frame_id:0{digits}X}{'##0' if message.length > 8 else '#'}{payload.hex()}\n"
            )
            expected.setdefault(message.name, []).append(message.decode(payload))
    log = sensorio.read("".join(lines).encode(), path)
    for name, rows in expected.items():
        for column in ("top", "inner", "s0", "s1", "s2", "s3"):
            theirs = [row[column] for row in rows if row.get(column, np.nan) == row.get(column)]
            ours = log[name][log[name].valid(column)][column].tolist()
            assert ours == (theirs if ours and isinstance(ours[0], int) else pytest.approx(theirs, rel=1e-12))


def test_a_measurement_with_a_named_code_stays_a_number(tmp_path):
    spec = quietly(write(tmp_path, f'{DBC}VAL_ 2147483904 last -128 "SNA";\n'))
    last = sensorio.read(LOG, spec)["Wide"].to_pandas()["last"]
    assert (last.dtype, last.tolist()) == (np.int8, [-2])


def test_j1939_matches_on_the_pgn(tmp_path):
    ids = {"EEC1": 0x0CF004FE, "TSC1": 0x0C00FEFE, "OwnA": 0x18FF0001, "OwnB": 0x18FF0002}
    text = "".join(f'BO_ {key | 1 << 31} {name}: 1 E\n SG_ v : 0|8@1+ (1,0) [0|0] "" E\n' for name, key in ids.items())
    path = write(tmp_path, f'VERSION ""\n{text}BA_DEF_ "ProtocolType" STRING;\nBA_ "ProtocolType" "J1939";\n')
    frames = ["0CF00400#01", "18F00417#02", "0C000327#03", "0CFF0002#04", "18FF0003#05", "0DF00400#06", "003#07"]
    log = sensorio.read("".join(f"(1.0) can0 {frame}\n" for frame in frames).encode(), path)
    assert [log["EEC1"][name].tolist() for name in ("source", "priority", "v")] == [[0, 0x17], [3, 6], [1, 2]]
    assert [log["TSC1"][name].tolist() for name in ("source", "destination", "v")] == [[0x27], [3], [3]]
    assert log.report.counts == {"EEC1": 2, "TSC1": 1, "OwnB": 1, "0x18FF0003": 1, "0x0DF00400": 1, "0x003": 1}


@pytest.mark.parametrize(
    ("extra", "warning"),
    [
        ('BO_ 9 Bad: 1 E\n SG_ a : 0|8@1+ (1;0) [0|0] "" E', "Bad is left out"),
        ('BO_ 4000 Bad: 1 E\n SG_ a : 0|8@1+ (1,0) [0|0] "" E', "Bad is left out"),
        ('BO_ 9 Bad: 1 E\n SG_ a m1 : 0|8@1+ (1,0) [0|0] "" E', "Bad is left out"),
        ('BO_ 9 Bad: 4 E\n SG_ a : 0|32@1+ (1,0) [0|0] "" E\nSIG_VALTYPE_ 9 a : x;', "Bad is left out"),
        ('BO_ 9 Odd: 1 E\n SG_ a : 4|8@1+ (1,0) [0|0] "" E', "do not fit.*Odd.a"),
        ('BO_ 9 Odd: 1 E\n SG_ a : 0|8@1+ (1,0) [0|0] "" E\n SG_ b : 7|1@0+ (1,0) [0|0] "" E', "overlap.*Odd.b"),
        ('VAL_ 256 gone 0 "x";', "do not exist.*gone"),
        ('VAL_ 256 speed 65535 "not available";', "read as numbers.*Motor.speed"),
        ('CM_ SG_ x y z "x";', "line 9 is not valid"),
    ],
)
def test_a_flaw_costs_only_its_own_definition(tmp_path, extra, warning):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        spec = sensorio.import_spec(write(tmp_path, f"{DBC}{extra}\n"))
    with pytest.warns(Warning, match=warning):
        warnings.warn(" ".join(str(each.message) for each in caught), stacklevel=1)
    assert "Bad" not in spec.messages
    assert sensorio.read(LOG, spec)["Motor"]["speed"].tolist() == [119, -8]


def recorded(path):
    with can.Logger(path) as writer:
        for step in range(3):
            data, time = struct.pack(">HB", 20 + 2 * step, 1), 1700000000 + step / 4
            writer(can.Message(timestamp=time, arbitration_id=256, is_extended_id=False, data=data, channel=1))
    return path


@pytest.mark.parametrize("suffix", ["asc", "blf", "trc"])
def test_formats_that_python_can_reads(tmp_path, suffix):
    path, dbc = recorded(tmp_path / f"log.{suffix}").rename(tmp_path / "log"), write(tmp_path)
    [log] = sensorio.iter_read(path, dbc, chunk_size=50)
    motor = log["Motor"]
    assert (motor["speed"].tolist(), motor["channel"].tolist()) == ([0, 1, 2], [2, 2, 2])
    assert np.diff(motor.time).tolist() == [250_000_000] * 2
    assert (log.report.total_bytes, log.report.decoded_bytes, log.report.gaps) == (None, None, [])
    assert "0 gaps" in repr(log) + repr(log.report)
    assert "3 frames" in CliRunner().invoke(app, ["info", str(path), "-s", str(dbc)]).output
    assert (
        "Checked the file for damage, and 3 rows"
        in CliRunner().invoke(app, ["check", str(path), "-s", str(dbc)]).output
    )
    for command in (["diagnose", str(path), "-s", str(dbc)], ["explain", str(dbc), str(path)]):
        assert f"is a CAN log ({suffix.upper()})" in str(CliRunner().invoke(app, command).exception)
    decoded = CliRunner().invoke(app, ["decode", str(path), "-s", str(dbc), "-o", str(tmp_path / "out")])
    assert decoded.exit_code == 0, decoded.output


@pytest.mark.parametrize("suffix", ["asc", "trc"])
def test_a_bad_line_costs_python_can_one_frame(tmp_path, suffix):
    data = recorded(tmp_path / f"log.{suffix}").read_bytes().replace(b"00 16 01", b"00 1? 01")
    log = sensorio.read(data, write(tmp_path), on_damage="ignore")
    assert (log["Motor"]["speed"].tolist(), len(log.report.gaps)) == ([0, 2], 1)


@pytest.mark.parametrize("size", [20, 150, -9])
def test_a_cut_blf_is_damage(tmp_path, size):
    with pytest.raises(sensorio.DecodeError):
        sensorio.read(recorded(tmp_path / "log.blf").read_bytes()[:size], write(tmp_path), on_damage="raise")
