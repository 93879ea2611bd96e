"""Serve a PLC table from pymodbus's or snap7's own server, with moving values."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import socket
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from sensorio.base.errors import UsageError
from sensorio.base.optional import require
from sensorio.capture.protocols.s7.link import area_and_number
from sensorio.capture.simulate.values import Memory
from sensorio.spec.addresses import unit_bits
from sensorio.spec.model import Spec
from sensorio.spec.plc import Block

LOOPBACK = "127.0.0.1"
_READS = {1: "coil", 2: "discrete", 3: "holding", 4: "input"}


@contextlib.contextmanager
def simulating(spec: Spec, port: int = 0, host: str = LOOPBACK) -> Iterator[str]:
    """Serve in the background, and give the URL. Port 0 takes a free one.

    Each area is served from its first tag to its last. Other addresses, and Modbus writes, are refused.
    """
    if not spec.plc:
        raise UsageError(f"'{spec.name}' is no PLC table, which has 'plc' and 'tags'")
    try:
        address = socket.gethostbyname(host or LOOPBACK)
        with socket.create_server((address, port)):  # Both libraries hide why they cannot listen.
            pass
    except (OSError, OverflowError, UnicodeError) as error:
        raise UsageError(f"cannot listen on {host}:{port} ({error}); choose another --port or --host") from None
    serve = _s7 if spec.plc.protocol == "s7" else _modbus
    with serve(Memory(spec), address, port) as bound:
        yield f"{spec.plc.protocol}://{address}:{bound}"


@contextlib.contextmanager
def _modbus(memory: Memory, host: str, port: int) -> Iterator[int]:
    from pymodbus.server import ModbusTcpServer

    async def listen() -> Any:
        units = sorted({block.unit for block in memory.areas()})
        server = ModbusTcpServer([_device(memory, unit) for unit in units], address=(host, port))
        await server.serve_forever(background=True)
        return server

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            server = asyncio.run_coroutine_threadsafe(listen(), loop).result()
            try:
                yield server.transport.sockets[0].getsockname()[1]
            finally:
                asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result()
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


def _device(memory: Memory, unit: int) -> Any:
    from pymodbus.simulator import DataType, SimData, SimDevice

    blocks = {block.area: block for block in memory.areas() if block.unit == unit}

    def data(area: str) -> list[Any]:
        _, _, start, length = blocks.get(area, Block(unit, area, 0, 1))
        if unit_bits(area) == 16:
            return [SimData(start, values=[0] * length, datatype=DataType.REGISTERS)]
        return [
            SimData(
                start - start % 16, values=[False] * ((start % 16 + length + 15) // 16 * 16), datatype=DataType.BITS
            )
        ]

    areas = (data("coil"), data("discrete"), data("holding"), data("input"))
    return SimDevice(unit, simdata=areas, action=functools.partial(_refresh, memory, blocks))


async def _refresh(
    memory: Memory,
    blocks: dict[str, Block],
    function: int,
    first: int,
    address: int,
    count: int,
    words: list[int],
    written: Any,
) -> Any:
    """The server calls this before each reply. It keeps bits in words too, from the lowest bit."""
    from pymodbus.constants import ExcCodes

    if function not in _READS or _READS[function] not in blocks:
        return ExcCodes.ILLEGAL_ADDRESS if function in _READS else ExcCodes.ILLEGAL_FUNCTION
    block = blocks[_READS[function]]
    data = memory.areas()[block]
    if unit_bits(block.area) == 16:
        words[address - first : address - first + count] = np.frombuffer(data, ">u2")[address - first :][
            :count
        ].tolist()
    else:
        bits = int.from_bytes(data, "little") << block.start % 16
        words[:] = np.frombuffer(bits.to_bytes(2 * len(words) + 2, "little"), "<u2")[: len(words)].tolist()
    return None


@contextlib.contextmanager
def _s7(memory: Memory, host: str, port: int) -> Iterator[int]:
    logging.getLogger("snap7").addHandler(logging.NullHandler())
    server, kinds = require("snap7.server", "s7").Server(log=False), require("snap7.type", "s7").SrvArea
    shared = {}
    for block, data in memory.areas().items():
        key = (kinds[{"M": "MK", "I": "PE", "Q": "PA"}.get(block.area, "DB")], area_and_number(block.area)[1])
        shared[block] = bytearray(block.start) + data
        server.register_area(*key, shared[block])
    stopping = threading.Event()

    def move() -> None:
        while not stopping.wait(0.02):
            for block, data in memory.areas().items():
                shared[block][block.start :] = data

    thread = threading.Thread(target=move, daemon=True)
    server.start_to(host, port)
    thread.start()
    try:
        yield server.server_socket.getsockname()[1]
    finally:
        stopping.set()
        thread.join()
        server.stop()
