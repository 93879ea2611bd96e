"""Serve a table from pymodbus's server. Addresses outside an area's tags, and writes, are refused."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from sensorio.capture.protocols.modbus.addresses import AREAS, FUNCTIONS
from sensorio.capture.simulator import SimulatedMemory
from sensorio.spec.model import Spec
from sensorio.spec.plc import Block


@contextlib.contextmanager
def serve(spec: Spec, host: str, port: int) -> Iterator[str]:
    memory = SimulatedMemory(spec)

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
                yield f"modbus://{host}:{server.transport.sockets[0].getsockname()[1]}"
            finally:
                asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result()
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


def _device(memory: SimulatedMemory, unit: int) -> SimDevice:
    blocks = {FUNCTIONS[block.area.name]: block for block in memory.areas() if block.unit == unit}

    def data(name: str) -> list[SimData]:
        block = blocks.get(FUNCTIONS[name], Block(unit, AREAS[name], 0, 1))
        if block.area.bits == 16:
            return [SimData(block.start, values=[0] * block.length, datatype=DataType.REGISTERS)]
        start = block.start - block.start % 16
        stop = block.stop + -block.stop % 16
        return [SimData(start, values=[False] * (stop - start), datatype=DataType.BITS)]

    areas = (data("coil"), data("discrete"), data("holding"), data("input"))
    return SimDevice(unit, simdata=areas, action=functools.partial(_refresh, memory, blocks))


async def _refresh(
    memory: SimulatedMemory,
    blocks: dict[int, Block],
    function: int,
    first: int,
    address: int,
    count: int,
    words: list[int],
    written: object,
) -> ExcCodes | None:
    """The server calls this before each reply. It keeps bits in words too, from the lowest bit."""
    if function not in blocks:
        return ExcCodes.ILLEGAL_ADDRESS if function in FUNCTIONS.values() else ExcCodes.ILLEGAL_FUNCTION
    block = blocks[function]
    data = memory.areas()[block]
    if block.area.bits == 16:
        asked = slice(address - first, address - first + count)
        words[asked] = np.frombuffer(data, ">u2")[asked].tolist()
    else:
        bits = int.from_bytes(data, "little") << block.start % 16
        words[:] = np.frombuffer(bits.to_bytes(2 * len(words) + 2, "little"), "<u2")[: len(words)].tolist()
    return None
