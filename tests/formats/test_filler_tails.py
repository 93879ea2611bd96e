"""Unwritten space after a log that has no checksums costs no whole record, and does not hide the format."""

import struct

import pytest

import sensorio
from tests.formats.dataflash import test_dataflash
from tests.formats.pcap import test_pcap
from tests.formats.support import in_every_way, read
from tests.formats.ulog import test_ulog

NUMBERS = [0x0101_0100 + number for number in range(1, 11)]


def space_packets(first_word=11, step=1):
    return b"".join(struct.pack(">HHHI", first_word, row * step, 3, number) for row, number in enumerate(NUMBERS))


LOGS = {
    "ulog": (test_ulog.HEAD + test_ulog.rows(NUMBERS), None, "imu/0"),
    "dataflash": (test_dataflash.HEAD + test_dataflash.rows(NUMBERS), None, "IMU"),
    "pcap": (test_pcap.pcap([test_pcap.packet(struct.pack("<I", n)) for n in NUMBERS]), test_pcap.SPEC, "rec"),
    "ccsds": (space_packets(), None, "packet"),
}


@pytest.mark.parametrize("fill", [b"\xff", b"\0"])
@pytest.mark.parametrize("size", [40, 3000])
@pytest.mark.parametrize("name", LOGS)
def test_the_last_record_stays_unless_it_ends_in_the_filler(name, size, fill):
    data, spec, table = LOGS[name]
    log = in_every_way(data + fill * size, spec, (13, 200))
    assert len(log[table]) == 10
    assert [(gap.offset, gap.length) for gap in log.report.gaps] == [(len(data), size)]
    assert len(in_every_way(data[:-1] + fill * size, spec, (13, 200))[table]) == 9


def test_a_short_log_in_a_large_file_is_recognised():
    assert read(bytes.fromhex("b562 0501 0200 0601 0f38") * 5 + b"\xff" * 100_000).report.counts == {"ACK-ACK": 5}


def test_only_packets_that_count_upwards_are_taken_for_ccsds():
    assert len(read(space_packets(first_word=0x2000 + 11))["packet"]) == 10
    numbers = "".join(f"{1305031098.6659 + row / 100:.4f} 1.3563 0.6305 1.6380\n" for row in range(5000))
    for data in (space_packets(step=0), numbers.encode()):
        with pytest.raises(sensorio.DecodeError, match="fits no known format"):
            read(data)
