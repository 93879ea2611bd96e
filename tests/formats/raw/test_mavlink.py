import contextlib
import struct
from collections import defaultdict

import numpy as np
import pytest
from pymavlink.dialects.v10 import ardupilotmega as v1
from pymavlink.dialects.v20 import ardupilotmega as v2

import sensorio
from sensorio.importers.api import import_text
from sensorio.spec.load.api import load_spec
from sensorio.table.table import column_of
from tests.formats.support import check_commands, check_damage, check_stream, expected_streams, in_every_way, read

ANGLES = ["roll", "pitch", "yaw", "rollspeed", "pitchspeed", "yawspeed"]
DIALECT = f"""<?xml version="1.0"?><mavlink><messages><message id="30" name="ATTITUDE">
<field type="uint32_t" name="time_boot_ms" units="ms"/>{"".join(f'<field type="float" name="{n}"/>' for n in ANGLES)}
</message><message id="253" name="STATUSTEXT"><field type="uint8_t" name="severity"/><field type="char[50]" name="text"/>
<extensions/><field type="uint16_t" name="id"/><field type="uint8_t" name="chunk_seq"/></message></messages></mavlink>"""
EPOCH = 1_700_000_000_000_000


@pytest.fixture(scope="module")
def dialect(tmp_path_factory):
    (path := tmp_path_factory.mktemp("dialect") / "small.xml").write_text(DIALECT)
    return path


def attitude(n, version=v2, sysid=1, signed=False):
    link = version.MAVLink(None, sysid, 1)
    link.signing.secret_key, link.signing.sign_outgoing = bytes(32), signed
    return link.attitude_encode(n, 0.5, -1, 0, 0, 0, 0).pack(link)


def tlog(frames):
    return b"".join(struct.pack(">Q", EPOCH + 10**6 * n) + frame for n, frame in enumerate(frames))


def stored(table, name):
    """The expected values mark the columns that are no fields with an underscore."""
    name = {"_log_time_us": "log_time", "_sysid": "sysid", "_compid": "compid", "_seq": "packet_seq"}.get(name, name)
    # pymavlink applies neither markers nor multipliers.
    return table[name] if column_of(table, name.partition("[")[0]).kind == "text" else table.raw(name)


@pytest.mark.parametrize("name", ["ardusub_small.tlog", "flight_v1_cut.tlog"])
def test_real_logs_give_the_values_of_pymavlink(shared_data, name):
    path = shared_data / "logs" / "mavlink" / name
    log, expected = read(path, path.parent / "dialect" / "ardupilotmega.xml"), expected_streams(path)
    assert set(log) == set(expected)
    data, at, link, theirs = path.read_bytes(), 0, v2.MAVLink(None), defaultdict(list)
    while at + 11 < len(data):
        end = at + data[at + 9] + (20 + 13 * (data[at + 10] & 1) if data[at + 8] == 0xFD else 16)
        with contextlib.suppress(v2.MAVError):
            entry = link.decode(bytearray(data[at + 8 : end]))
            header = {"log_time": int.from_bytes(data[at : at + 8]), "packet_seq": entry.get_seq()}
            header |= {"sysid": entry.get_srcSystem(), "compid": entry.get_srcComponent()}
            theirs[entry.get_type()].append(entry.to_dict() | header)
        at = end
    for table in log.values():
        check_stream(table, expected[table.name], stored)
        assert (table.clock, table.time.tolist()) == ("utc", (table["log_time"] * 1000).tolist())
        for column in theirs[table.name][0].keys() - {"mavpackettype"}:
            values = [entry[column] for entry in theirs[table.name]]
            np.testing.assert_array_equal(stored(table, column), values, column)


def test_every_checksum_seed_is_that_of_pymavlink(shared_data):
    spec = load_spec(shared_data / "logs" / "mavlink" / "dialect" / "ardupilotmega.xml")
    known = [message for message in spec.messages.values() if message.key[0] in v2.mavlink_map]
    assert len(known) > 250
    assert [m.name for m in known if m.checksum_extra != v2.mavlink_map[m.key[0]].crc_extra] == []


@pytest.mark.parametrize("join", [b"".join, tlog])
def test_versions_signatures_and_trimmed_zeros_share_a_table(dialect, join):
    log = in_every_way(join([attitude(0, v1), attitude(1), attitude(2, signed=True), attitude(3)]), dialect)
    table = log["ATTITUDE"]
    assert [table[name].tolist() for name in ("time_boot_ms", "pitch", "yawspeed")] == [[0, 1, 2, 3], [-1] * 4, [0] * 4]
    assert (table.clock, table.time[1]) == (("utc", EPOCH * 1000 + 10**9) if join is tlog else ("boot", 10**6))
    assert log.report.gaps == []


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("first", [EPOCH, 1000, 0])
def test_stamps_may_have_either_byte_order(dialect, order, first):
    stamps = [first + 4096 * n for n in range(5)]
    data = b"".join(struct.pack(f"{order}Q", stamp) + attitude(1) for stamp in stamps)
    assert in_every_way(data, dialect)["ATTITUDE"].time.tolist() == [1000 * stamp for stamp in stamps]


NAN = float("nan")


@pytest.mark.parametrize(
    ("attributes", "layout", "sent", "expected"),
    [
        ('type="uint16_t" invalid="UINT16_MAX" multiplier="1E-2"', "H", [65535, 150], [NAN, 1.5]),
        ('type="int16_t" invalid="INT16_MIN"', "h", [-32768, 5], [NAN, 5]),
        ('type="uint8_t" invalid="-1"', "B", [255, 1], [NAN, 1]),
        ('type="uint8_t" enum="E" invalid="E_UNKNOWN"', "B", [7, 1], [NAN, 1]),
        ('type="float" invalid="0xFFFF"', "f", [65535, 1], [NAN, 1]),
        ('type="float" invalid="-1.0"', "f", [-1, 1], [NAN, 1]),
        ('type="uint16_t[2]" invalid="[0]"', "2H", [[0, 4]], [[NAN, 4]]),
        ('type="uint8_t[2]" invalid="[UINT8_MAX]" multiplier="360/255"', "2B", [[255, 85]], [[NAN, 120]]),
        ('type="float[2]" invalid="[0]"', "2f", [[1, 0], [0, 0]], [[1, 0], [NAN, NAN]]),
        ('type="float[2]" invalid="[NaN:]"', "2f", [[NAN, 0], [1, 0]], [[NAN, NAN], [1, 0]]),
        ('type="int8_t[3]" invalid="[1,,3,]"', "3b", [[1, 1, 1], [3, 3, 3]], [[NAN, 1, 1], [3, 3, NAN]]),
    ],
)
def test_invalid_values_and_multipliers(tmp_path, attributes, layout, sent, expected):
    (path := tmp_path / "one.xml").write_text(
        '<mavlink><enums><enum name="E"><entry name="E_ON" value="1"/><entry name="E_UNKNOWN" value="7"/></enum></enums>'
        f'<messages><message id="1" name="M"><field name="v" {attributes}/></message></messages></mavlink>'
    )
    spec, data = load_spec(path), b""
    for value in sent:
        payload = struct.pack(f"<{layout}", *np.atleast_1d(value).tolist())
        body = bytes([len(payload), 0, 1, 1, 1]) + payload
        data += b"\xfe" + body + struct.pack("<H", v2.x25crc(body + bytes([spec.messages["M"].checksum_extra])).crc)
    np.testing.assert_allclose(read(data, spec)["M"]["v"], expected)


def test_unknown_ids_are_counted(dialect):
    link = v2.MAVLink(None, 1, 1)
    log = in_every_way(attitude(0) + link.system_time_encode(1, 2).pack(link) + attitude(1), dialect)
    assert (log.report.counts, log.report.gaps) == ({"ATTITUDE": 2, "MAVLink:2": 1}, [])


def test_the_imported_yaml_reads_and_writes_what_pymavlink_does(dialect):
    spec, link = sensorio.parse_spec(import_text(dialect)[0]), v2.MAVLink(None, 3, 4)
    frame = link.statustext_encode(2, b"hello", 513, 7).pack(link)
    log = sensorio.read(frame, spec)
    assert [log["STATUSTEXT"][name][0] for name in ("sysid", "text", "id")] == [3, "hello", 513]
    assert sensorio.encode(spec, log) == frame
    assert link.decode(bytearray(sensorio.encode(spec, read(attitude(5), spec)))).pitch == -1
    for frame in (attitude(5), attitude(5, v1), attitude(5, signed=True)):
        assert spec.construct.parse(frame).fields.pitch == -1


@pytest.mark.parametrize(
    "extra",
    [
        'id="9" name="BAD"><field type="what" name="x"/>',
        'id="30" name="BAD"><field type="char" name="x"/>',
        'name="BAD">',
    ],
)
def test_a_broken_definition_costs_only_its_message(tmp_path, extra):
    (path := tmp_path / "broken.xml").write_text(
        DIALECT.replace("</messages>", f"<message {extra}</message></messages>")
    )
    with pytest.warns(Warning, match="BAD is left out"):
        assert len(read(attitude(1), path)["ATTITUDE"]) == 1


@pytest.mark.parametrize("join", [b"".join, tlog])
def test_damage_keeps_the_sound_rows(dialect, join):
    frames = [attitude(n) for n in range(40)]
    check_damage(join(frames), dialect, "ATTITUDE", "time_boot_ms", len(join(frames[:1])), 2)


def test_senders_must_be_chosen_before_aligning(dialect):
    table = read(tlog(attitude(n, sysid=1 + n % 2) for n in range(8)), dialect)["ATTITUDE"]
    with pytest.raises(sensorio.SensorioError, match="where"):
        sensorio.align({"a": table}, on="a")
    sensorio.align({"a": table.where(sysid=2)}, on="a")


def test_choosing_messages_columns_and_times(dialect):
    between = ("2023-11-14T22:13:22Z", "2023-11-14T22:13:24Z")
    log = in_every_way(
        tlog(map(attitude, range(9))), dialect, messages="ATTITUDE", columns="time_boot_ms", between=between
    )
    assert log["ATTITUDE"]["time_boot_ms"].tolist() == [2, 3, 4]
    assert "roll" not in log["ATTITUDE"]


def test_without_a_dialect_the_error_asks_for_one():
    with pytest.raises(sensorio.DecodeError, match="looks like MAVLink"):
        read(tlog(map(attitude, range(9))))


def test_commands(monkeypatch, capfd, tmp_path, dialect):
    check_commands(monkeypatch, capfd, tmp_path, tlog(map(attitude, range(9))), "ATTITUDE", "--spec", dialect)
