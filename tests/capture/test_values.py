"""What a sound device holds is what comes out, and it is only ever read."""

import shutil
import struct
import subprocess

import numpy as np
import pytest

from tests.capture.rig import HOST, device, first_polled, table

ORDERS = {
    "ABCD": "42F6 E979 F8A4 32EB",
    "CDAB": "E979 42F6 32EB F8A4",
    "BADC": "F642 79E9 A4F8 EB32",
    "DCBA": "79E9 F642 EB32 A4F8",
}


@pytest.mark.parametrize("kind", ["tcp", "rtu", "serial"])
def test_all_four_areas_are_read_and_nothing_else_is_sent(rig, kind):
    coils = [n % 3 == 0 for n in range(32)]
    holding = {0: [0x42F6, 0xE979, 0x4142, 0x4344, 0x4500, 0x8005]}
    _, proxy = rig.line(kind, device(1, holding, {9: [0xFF29]}, coils, [False, True]))
    spec = table(
        "real 0 REAL",
        "text 2 STRING[5]",
        "top 5.15 BOOL",
        "oil 9 INT area: input, scale: 0.5",
        "valves 5 BOOL area: coil, count: 19",
        "door 1 BOOL area: discrete",
    )
    row = first_polled(spec, proxy.url)
    values = dict(row) | {"valves": row["valves"].tolist()}
    assert values == {
        "real": np.float32(123.456),
        "text": "ABCDE",
        "top": True,
        "oil": -107.5,
        "valves": coils[5:24],
        "door": True,
    }
    assert {request[7 if kind == "tcp" else 1] for request, _ in proxy.exchanges} == {1, 2, 3, 4}


@pytest.mark.skipif(not shutil.which("mbpoll"), reason="mbpoll is not installed")
@pytest.mark.parametrize("order", ORDERS)
def test_byte_orders_agree_with_mbpoll(rig, order):
    words = [int(word, 16) for word in ORDERS[order].split()]
    server = rig.modbus(device(1, {0: words}))

    def mbpoll(*options):
        command = ["mbpoll", "-1", "-0", "-q", "-o", "10", "-p", str(server.port), *options, HOST]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        return [line.split()[1] for line in lines if line.startswith("[")]

    row = first_polled(table("real 0 REAL", "whole 2 DINT", order=order), server.url)
    if order in ("BADC", "DCBA"):  # mbpoll knows only word orders, so it gets the same registers with bytes swapped.
        read = [int(word, 16) for word in mbpoll("-r", "0", "-c", "4", "-t", "4:hex")]
        server.set(0, [word >> 8 | (word & 255) << 8 for word in read])
    big = ["-B"] * (order in ("ABCD", "BADC"))
    assert row["real"] == pytest.approx(float(*mbpoll("-r", "0", "-t", "4:float", *big))) == pytest.approx(123.456)
    assert row["whole"] == int(*mbpoll("-r", "2", "-t", "4:int", *big)) == -123456789


def test_an_array_longer_than_a_request_is_whole(rig):
    numbers = [n + 0.5 for n in range(200)]
    _, proxy = rig.line("tcp", device(1, {0: struct.unpack(">400H", struct.pack(">200f", *numbers))}))
    assert first_polled(table("wave 0 REAL count: 200"), proxy.url)["wave"].tolist() == numbers
    asked = {struct.unpack(">HH", request[8:]) for request, _ in proxy.exchanges}
    assert asked == {(0, 124), (124, 124), (248, 124), (372, 28)}


def test_units_come_from_the_tag_the_table_or_the_url(rig):
    url = rig.modbus(device(1), device(2), device(3)).url
    assert dict(first_polled(table("a 5 INT", "b 5 INT unit_id: 3", unit_id=2), url)) == {"a": 2005, "b": 3005}
    assert first_polled(table("a 5 INT"), url + "?unit=3")["a"] == 3005


def test_s7_areas_are_read_within_the_pdu_and_nothing_else_is_sent(rig):
    numbers = list(range(-300, 300))
    areas = {f"DB{n}": bytearray([0, n, 0]) for n in range(10, 60)} | {
        "DB1": bytearray.fromhex("040248695858 2403151345301236 04"),
        "DB2": bytearray(struct.pack(">600i", *numbers)),
        "M": bytearray(b"\1\2\3\4"),
        "I": bytearray(b"\x80"),
        "Q": bytearray(b"\0\7"),
    }
    proxy = rig.proxy(rig.s7(**areas))
    tags = ["text DB1.0 String[4]", "when DB1.6 DT", "flag DB1.DBX14.2 Bool", "wave DB2.0 DInt count: 600"]
    tags += ["m MW2 Int", "i I0.7 Bool", "q QB1 Byte", *(f"n{n} DB{n}.DBB1 Byte" for n in range(10, 60))]
    row = first_polled(table(*tags, protocol="s7"), proxy.url)
    assert dict(row) | {"wave": row["wave"].tolist()} == {
        "text": "Hi",
        "when": np.datetime64("2024-03-15T13:45:30.123"),
        "flag": True,
        "wave": numbers,
        "m": 0x0304,
        "i": True,
        "q": 7,
    } | {f"n{n}": n for n in range(10, 60)}
    jobs = [(request[7:], reply[7:]) for request, reply in proxy.exchanges if request[5] == 0xF0]
    assert {request[10] for request, _ in jobs} == {0xF0, 4}  # Agree on a PDU size, and read.
    assert 240 < max(len(message) for job in jobs for message in job) <= 480
