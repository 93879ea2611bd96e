"""The simulator is read with the libraries' own clients, so that these tests do not rest on our capture."""

import datetime
import struct
import time
from urllib.parse import urlsplit

import pytest
import snap7
from pymodbus.client import ModbusTcpClient

import sensorio
from sensorio.capture.simulator import simulating

MODBUS = """
sensorio: 1
name: m
plc: {protocol: modbus, addressing: modicon, order: CDAB}
tags:
  - level: {address: 40011, type: REAL, range: [1000, 1001]}
  - name: {address: 40013, type: "STRING[6]"}
  - oil: {address: 30001, type: INT, scale: 0.1, range: [-20, -10], unit_id: 2}
  - lamps: {address: 00020, type: BOOL, count: 20}
"""
S7 = """
sensorio: 1
name: s
plc: {protocol: s7}
tags:
  - level: {address: DB7.DBD4, type: REAL, range: [5, 6]}
  - now: {address: DB7.8, type: DTL}
  - n: {address: MW10, type: INT, range: [7, 7]}
"""


def changes(read):
    first, deadline = read(), time.monotonic() + 20
    while read() == first and time.monotonic() < deadline:
        time.sleep(0.02)
    return time.monotonic() < deadline


def test_modbus_values_move_within_their_range():
    with (
        simulating(sensorio.parse_spec(MODBUS)) as url,
        ModbusTcpClient("127.0.0.1", port=urlsplit(url).port) as client,
    ):
        assert url.startswith("modbus://127.0.0.1:")
        low, high, *text = client.read_holding_registers(10, count=5, device_id=1).registers
        assert 1000 <= struct.unpack(">f", struct.pack(">HH", high, low))[0] <= 1001
        assert struct.pack(">3H", *text).startswith(b"lot ")
        assert -200 <= client.read_input_registers(0, device_id=2).registers[0] - 65536 <= -100
        assert changes(lambda: client.read_holding_registers(10, count=2, device_id=1).registers)
        assert set(client.read_coils(19, count=20, device_id=1).bits[:20]) == {False, True}
        assert client.read_coils(16, count=3, device_id=1).bits[:3] == [False] * 3
        assert client.read_holding_registers(9, device_id=1).exception_code == 2
        assert client.read_discrete_inputs(0, device_id=1).exception_code == 2
        assert client.write_register(10, 1, device_id=1).exception_code == 1


def test_s7_values_move_within_their_range():
    with simulating(sensorio.parse_spec(S7)) as url:
        client = snap7.Client().connect("127.0.0.1", 0, 1, urlsplit(url).port)
        level, year = struct.unpack(">fH", client.db_read(7, 4, 6))
        assert (5 <= level <= 6, year) == (True, datetime.datetime.now(datetime.UTC).year)
        assert client.mb_read(10, 2) == b"\0\7"
        assert changes(lambda: client.db_read(7, 4, 4))
        client.disconnect()


def test_a_port_in_use_and_a_spec_of_another_kind_are_refused():
    spec = sensorio.parse_spec(MODBUS)
    with simulating(spec) as url, pytest.raises(sensorio.SensorioError, match="another --port"):
        simulating(spec, urlsplit(url).port).__enter__()
    with pytest.raises(sensorio.SensorioError, match="no PLC table"):
        simulating(sensorio.load_spec("ubx")).__enter__()
