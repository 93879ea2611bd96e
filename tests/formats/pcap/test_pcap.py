import struct

import pytest

import sensorio
from tests.formats.support import check_commands, check_damage, check_stream, expected_streams, in_every_way, read
from tests.support import frame, framed_spec, make_spec, spec_text

RECORD = "fields: [n: u32]\n"
SPEC = make_spec(RECORD)
SECOND = 1_700_000_000
LINKS = {
    "ethernet": (1, lambda kind: bytes(12) + kind),
    "vlans": (1, lambda kind: bytes(12) + b"\x88\xa8\0\1\x81\0\0\2" + kind),
    "cooked": (113, lambda kind: bytes(14) + kind),
    "cooked2": (276, lambda kind: kind + bytes(18)),
    "loopback": (0, lambda _: b"\2\0\0\0"),
    "raw": (101, lambda _: b""),
}


def packet(payload, port=2368, link="ethernet", six=False, pieces=0):
    udp = struct.pack(">4H", 1, port, len(payload) + 8, 0) + payload
    if six:
        udp = struct.pack(">BxH4x", 17, pieces) + udp if pieces else udp
        return LINKS[link][1](b"\x86\xdd") + struct.pack(">IHBB32x", 6 << 28, len(udp), 44 if pieces else 17, 1) + udp
    return LINKS[link][1](b"\x08\0") + struct.pack(">BxHxxHBB10x", 0x45, len(udp) + 20, pieces, 1, 17) + udp


def numbered(count, **options):
    return [packet(struct.pack("<I", n), **options) for n in range(count)]


def pcap(packets, order="<", link=1, nano=False, keep=9999):
    data = struct.pack(f"{order}IHH4I", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 0, 0, keep, link)
    for n, own in enumerate(packets):
        data += struct.pack(f"{order}4I", SECOND + n, 5000 if nano else 5, len(own[:keep]), len(own)) + own[:keep]
    return data


def pcapng(packets, order="<", link=1, nano=False):
    def block(kind, body):
        size = struct.pack(f"{order}I", 12 + len(body) + -len(body) % 4)
        return struct.pack(f"{order}I", kind) + size + body + bytes(-len(body) % 4) + size

    data = block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1))
    data += block(1, struct.pack(f"{order}HHI", link, 0, 0) + struct.pack(f"{order}HHB7x", 9, 1, 9) * nano)
    for n, own in enumerate(packets):
        ticks = ((SECOND + n) * 10**6 + 5) * (1000 if nano else 1)
        data += block(6, struct.pack(f"{order}5I", 0, *divmod(ticks, 2**32), len(own), len(own)) + own)
    return data


@pytest.mark.parametrize("nano", [False, True])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("container", [pcap, pcapng])
def test_containers_bring_the_capture_time(container, order, nano):
    log = in_every_way(container(numbered(3), order, nano=nano), SPEC)
    assert (log["rec"]["n"].tolist(), log["rec"].clock, log.report.gaps) == ([0, 1, 2], "utc", [])
    assert log["rec"].time.tolist() == [(SECOND + n) * 10**9 + 5000 for n in range(3)]


@pytest.mark.parametrize("six", [False, True])
@pytest.mark.parametrize("link", LINKS)
def test_link_types(link, six):
    assert read(pcap(numbered(2, link=link, six=six), link=LINKS[link][0]), SPEC)["rec"]["n"].tolist() == [0, 1]


def test_one_of_several_ports_must_be_chosen():
    data = pcap([*numbered(2), packet(b"other", 53), bytes(60)])
    for spec, port, text in ((SPEC, None, "several ports"), (SPEC, 9, "no datagram to port 9"), (None, None, "2368")):
        with pytest.raises(sensorio.DecodeError, match=text):
            read(data, spec, port=port)
    log = in_every_way(data, SPEC, port=2368)
    assert (log.report.counts, log.report.gaps) == ({"rec": 2, "udp:53": 1}, [])


def test_frames_may_span_datagrams():
    spec, stream = (
        framed_spec("messages: {m: {key: 1, fields: [n: u8]}}"),
        b"".join(frame(1, bytes([n])) for n in range(4)),
    )
    table = in_every_way(pcapng(packet(stream[at : at + 8]) for at in (0, 8, 16)), spec)["m"]
    assert (table["n"].tolist(), (table.time // 10**9 - SECOND).tolist()) == ([0, 1, 2, 3], [0, 0, 1, 2])


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        (packet(b"abc"), "no whole number"),
        (packet(bytes(8), pieces=0x2000), "fragments"),
        (packet(bytes(8), six=True, pieces=1), "fragments"),
        (packet(bytes(80)), "only the start"),
    ],
    ids=["size", "fragment", "IPv6 fragment", "snapped"],
)
def test_an_incomplete_datagram_is_a_gap(odd, reason):
    log = in_every_way(pcap([odd, *numbered(2)], keep=90), SPEC)
    assert log["rec"]["n"].tolist() == [0, 1]
    assert [reason in gap.reason for gap in log.report.gaps] == [True]


@pytest.mark.parametrize("container", [pcap, pcapng])
def test_damage_keeps_the_sound_rows(container):
    check_damage(container(numbered(40)), SPEC, "rec", "n", len(container(numbered(2))), 3)


def test_packets_without_a_time_are_not_dropped_in_silence():
    log = read(pcapng(numbered(2)) + struct.pack("<3I44sI", 3, 60, 44, packet(b"ab"), 60), SPEC)
    assert log.report.warnings == {"simple packet blocks have no time, and are not read": 1}


def test_choosing_times():
    log = in_every_way(pcap(numbered(9)), SPEC, between=((SECOND + 2) * 10**9, (SECOND + 5) * 10**9))
    assert log["rec"]["n"].tolist() == [2, 3, 4]


@pytest.mark.parametrize("name", ["hdl32.pcap", "vlp16_gps.pcap"])
def test_real_captures(shared_data, name):
    path = shared_data / "logs" / "velodyne" / name
    log, expected = sensorio.read(path, "velodyne", port=2368), expected_streams(path)
    table = log["velodyne"]
    check_stream(
        table, expected["data_packet"], lambda t, name: t.time // 1000 if name == "_capture_time_us" else t[name]
    )
    for stream, prefix in (("block", "blocks"), ("return", "blocks.returns")):
        flat = {column: table.raw(f"{prefix}.{column}").ravel() for column in expected[stream]["columns"]}
        check_stream(sensorio.Table.from_columns(flat), expected[stream])
    assert log.report.counts.get("udp:8308", 0) == expected.get("position_packet", {"count": 0})["count"]


def test_real_position_packets(shared_data):
    path = shared_data / "logs" / "velodyne" / "vlp16_gps.pcap"
    spec = make_spec("fields: [_: {type: u8, count: 198}, timestamp: u32, _: {type: u8, count: 310}]")
    check_stream(
        sensorio.read_table(path, spec, port=8308),
        expected_streams(path)["position_packet"],
        lambda t, name: t.time // 1000 if name == "_capture_time_us" else t[name],
    )


def test_commands(monkeypatch, capfd, tmp_path):
    (tmp_path / "rec.yaml").write_text(spec_text(RECORD))
    data = pcap([*numbered(9), packet(b"other", 53)])
    check_commands(monkeypatch, capfd, tmp_path, data, "rec", "--spec", tmp_path / "rec.yaml", "--port", 2368)
