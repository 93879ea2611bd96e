"""Whatever goes wrong gives missing values with a reason, and never a value that the device did not hold."""

import itertools
import struct

import numpy as np
import pytest

import sensorio
from sensorio.capture.api import run_capture
from sensorio.capture.link import RequestError
from sensorio.capture.protocol import parse_device_url, protocol_named
from sensorio.capture.protocols.modbus.addresses import AREAS
from sensorio.spec.plc import Block
from tests.capture.rig import HOST, device, is_good, rtu_frame, table, until, wait_for


def open_link(text):
    name, url = parse_device_url(text)
    return protocol_named(name).link(url, table("a 0 INT").plc)


def with_pdu(reply, pdu):
    return reply[:4] + struct.pack(">H", len(pdu) + 1) + reply[6:7] + pdu


def flipped(reply, at):
    return reply[:at] + bytes([reply[at] ^ 0x10]) + reply[at:][1:]


TCP = {
    "dropped": (lambda reply: [], "timeout"),
    "late": (lambda reply: [0.4, reply], "timeout"),
    "truncated": (lambda reply: [reply[:-1]], "bad reply"),
    "reset": (lambda reply: ["reset"], "no connection"),
    "reset-midway": (lambda reply: [reply[:9], "reset"], "no connection"),
    "doubled": (lambda reply: [reply + reply], "bad reply"),
    "other-number": (lambda reply: [flipped(reply, 0)], "bad reply"),
    "other-unit": (lambda reply: [flipped(reply, 6)], "bad reply"),
    "other-function": (lambda reply: [with_pdu(reply, b"\4" + reply[8:])], "bad reply"),
    "short": (lambda reply: [with_pdu(reply, b"\3\2\0\0")], "bad reply"),
    "long": (lambda reply: [with_pdu(reply, b"\3\6" + bytes(6))], "bad reply"),
    "other-protocol": (lambda reply: [b"HTTP/1.1 400 Bad Request\r\n"], "bad reply"),
    "busy": (lambda reply: [with_pdu(reply, b"\x83\6")], "exception 6: busy"),
    "stopped": (lambda reply: [with_pdu(reply, b"\x83\4")], "exception 4: device failure"),
    "gateway": (lambda reply: [with_pdu(reply, b"\x83\x0b")], "exception 11: gateway's target is silent"),
}
RTU = {
    "dropped": (lambda reply: [], "timeout"),
    "truncated": (lambda reply: [reply[:-1]], "bad reply"),
    "altered": (lambda reply: [flipped(reply, 3)], "bad reply"),
    "other-unit": (lambda reply: [rtu_frame(b"\2" + reply[1:-2])], "bad reply"),
    "other-function": (lambda reply: [rtu_frame(b"\1\4" + reply[2:-2])], "bad reply"),
    "busy": (lambda reply: [rtu_frame(b"\1\x83\6")], "exception 6: busy"),
}
S7 = {
    "dropped": (lambda reply: [], "timeout"),
    "truncated": (lambda reply: [reply[:-1]], "timeout"),
    "reset": (lambda reply: ["reset"], "no connection"),
    "other-number": (lambda reply: [flipped(reply, 11)], "bad reply"),
    "other-size": (lambda reply: [flipped(reply, 24)], "bad reply"),
    "no-such-block": (lambda reply: [reply[:21] + b"\x0a" + reply[22:]], "refused"),
    "not-permitted": (lambda reply: [reply[:17] + b"\x81\4" + reply[19:]], "refused"),
}


def check_outage(rows, proxy, fault, reason, change):
    before = until(rows, is_good)
    proxy.fault = fault
    before += until(rows, lambda row: row.quality() == reason)
    change()
    proxy.fault = None
    after = until(rows, is_good)
    assert all(row["a"] == (1000 << 16 | 1001 if is_good(row) else None) for row in before)
    assert [row["a"] for row in after] == [None] * (len(after) - 1) + [7 << 16 | 8]
    assert before[-1].quality("a") == reason


@pytest.mark.parametrize(
    ("kind", "name"), [*itertools.product(["tcp"], TCP), *itertools.product(["rtu", "serial"], RTU)]
)
def test_modbus_failure(rig, kind, name):
    spoil, reason = (TCP if kind == "tcp" else RTU)[name]
    server, proxy = rig.line(kind)
    rows = rig.poll(table("a 0 DINT", timeout="150ms"), proxy.url)

    def change():
        server.set(0, [7, 8])

    check_outage(rows, proxy, lambda _, reply: spoil(reply), reason, change)


@pytest.mark.parametrize("name", S7)
def test_s7_failure(rig, name):
    spoil, reason = S7[name]
    block = bytearray(struct.pack(">HH", 1000, 1001))
    proxy = rig.proxy(rig.s7(DB1=block))
    rows = rig.poll(table("a DB1.DBD0 DInt", protocol="s7", timeout="150ms"), proxy.url)

    def fault(request, reply):
        return spoil(reply) if request[7] == 0x32 and request[17] == 4 else [reply]

    check_outage(rows, proxy, fault, reason, lambda: struct.pack_into(">HH", block, 0, 7, 8))


def read(link, start, timeout=0.05):
    try:
        return int.from_bytes(link.read([Block(1, AREAS["holding"], start, 2)], timeout)[0][:2])
    except RequestError:
        return None


@pytest.mark.parametrize("kind", ["tcp", "rtu", "serial"])
def test_a_late_reply_is_never_taken_for_the_next_of_the_same_shape(rig, kind):
    _, proxy = rig.line(kind)
    link, addresses = rig.keep(open_link(proxy.url)), itertools.cycle(range(500))
    for delay, repeats in [*((delay, 1) for delay in (0.045, 0.05, 0.055, 0.08, 0.105, 0.16, 0.3)), (0.07, 5)]:
        delays = [delay] * repeats
        proxy.fault = lambda _, reply, delays=delays: [delays.pop(), reply] if delays else [reply]
        good = 0
        for address in itertools.islice(addresses, 400):
            value = read(link, address)
            assert value in (None, 1000 + address), delay
            if (good := good + (value is not None and not delays)) == 3:
                break
        assert good == 3


@pytest.mark.parametrize("kind", ["rtu", "serial"])
@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lambda request, reply: [reply + reply], id="doubled"),
        pytest.param(lambda request, reply: [b"\0\xff" + reply], id="noise-first"),
        pytest.param(lambda request, reply: [request, 0.002, reply], id="echo"),
        pytest.param(lambda request, reply: [step for b in reply for step in (bytes([b]), 0.001)], id="bytewise"),
    ],
)
def test_rtu_reads_through_a_noisy_line(rig, kind, fault):
    _, proxy = rig.line(kind)
    proxy.fault, link = fault, rig.keep(open_link(proxy.url))
    assert [read(link, address, 10) for address in range(10)] == list(range(1000, 1010))


@pytest.mark.parametrize("kind", ["tcp", "rtu", "serial"])
def test_a_reply_that_is_repeated_after_the_next_request_is_not_its_answer(rig, kind):
    _, proxy = rig.line(kind)
    link = rig.keep(open_link(proxy.url))
    proxy.fault = lambda _, reply: [proxy.exchanges[0][1], 0.02, reply] if len(proxy.exchanges) == 2 else [reply]
    assert [read(link, address, 10) for address in range(4)] == [1000, 1001, 1002, 1003]


def test_rtu_blocks_that_hold_the_same_values_are_checked_only_once(rig):
    _, proxy = rig.line("rtu", device(1, {0: [0] * 10}))
    link = rig.keep(open_link(proxy.url))
    assert [read(link, address, 10) for address in (0, 5) * 5] == [0] * 10
    assert len(proxy.exchanges) == 10 + 2


def test_an_echo_that_looks_like_a_reply_is_no_value(rig):
    _, proxy = rig.line("serial")
    proxy.fault = lambda request, reply: [request]
    with pytest.raises(RequestError):
        rig.keep(open_link(proxy.url)).read([Block(1, AREAS["coil"], 0x0300, 24)], 0.2)


def test_rtu_rejections_are_still_heard_after_a_lost_reply(rig):
    _, proxy = rig.line("serial")
    link, missing = rig.keep(open_link(proxy.url)), [Block(1, AREAS["holding"], 900, 2)]
    proxy.fault = lambda request, reply: [reply] * (len(proxy.exchanges) > 1)
    qualities = []
    for timeout in (0.05, 5, 5, 5):
        with pytest.raises(RequestError) as failure:
            link.read(missing, timeout)
        qualities.append(failure.value.quality)
    assert qualities[1:] == [0x82] * 3


def test_a_connection_that_the_device_closes_when_idle_costs_nothing(rig):
    _, proxy = rig.line("tcp")
    link = rig.keep(open_link(proxy.url))
    proxy.fault = lambda _, reply: ["reset"] if len(proxy.exchanges) == 2 else [reply]
    assert [read(link, address, 10) for address in range(3)] == [1000, 1001, 1002]


def test_a_device_that_starts_later_is_found(rig, caplog):
    holder = rig.closed_port()
    port = holder.getsockname()[1]
    rows = rig.poll(table("a 3 INT"), f"modbus://{HOST}:{port}")
    assert until(rows, lambda row: row.quality() == "no connection")[-1]["a"] is None
    holder.close()
    rig.modbus(port=port)
    assert until(rows, is_good)[-1]["a"] == 1003
    wait_for(lambda: "answers again" in caplog.text)


def test_a_missing_serial_port_is_no_connection(rig, tmp_path):
    until(rig.poll(table("a 3 INT"), f"modbus+serial://{tmp_path}/tty"), lambda row: row.quality() == "no connection")


def test_an_outage_reads_back_as_missing(rig, tmp_path):
    _, proxy = rig.line("tcp")
    stages = [
        ("good", lambda _, reply: []),
        ("timeout", lambda _, reply: [with_pdu(reply, b"\x83\6")]),
        ("exception 6: busy", None),
        ("good", None),
    ]

    def watch(latest, counts):
        if latest and latest["press"].quality() == stages[0][0]:
            proxy.fault = stages.pop(0)[1]
        return bool(stages)

    spec, path = table("a 0 INT", "b 300 INT", timeout="200ms"), tmp_path / "run.sio"
    counts = run_capture(spec, proxy.url, path, "30s", False, False, None, 0, watch)["press"]
    rows = sensorio.read_table(path)
    frame = rows.to_pandas()
    assert dict(frame["quality"].value_counts()[lambda count: count > 0]) == counts
    assert {"good", "timeout", "exception 6: busy"} <= set(rows.quality("b"))
    for name, value in (("a", 1000), ("b", 1300)):
        np.testing.assert_array_equal(rows[name], np.where(rows.quality(name) == "good", value, np.nan))
    heard = np.isin([rows.quality("a"), rows.quality("b")], ["good", "exception 6: busy"]).any(axis=0)
    assert rows.valid("received").tolist() == heard.tolist()
    assert (rows["received"].astype(np.int64) > rows.time)[heard].all()
