"""Serve a table from snap7's server."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from sensorio.capture.protocols.s7.addresses import code_and_number
from sensorio.capture.protocols.s7.link import import_snap7
from sensorio.capture.simulator import SimulatedMemory
from sensorio.spec.model import Spec

_SERVER_AREAS = {"M": "MK", "I": "PE", "Q": "PA"}


@contextlib.contextmanager
def serve(spec: Spec, host: str, port: int) -> Iterator[str]:
    snap7 = import_snap7()
    memory = SimulatedMemory(spec)
    server = snap7.server.Server(log=False)
    shared = {}
    for block, data in memory.areas().items():
        shared[block] = bytearray(block.start) + data
        _, number = code_and_number(block.area)
        server.register_area(snap7.type.SrvArea[_SERVER_AREAS.get(block.area.name, "DB")], number, shared[block])
    stopping = threading.Event()

    def move() -> None:
        while not stopping.wait(0.02):
            for block, data in memory.areas().items():
                shared[block][block.start :] = data

    thread = threading.Thread(target=move, daemon=True)
    server.start_to(host, port)
    thread.start()
    try:
        yield f"s7://{host}:{server.server_socket.getsockname()[1]}"
    finally:
        stopping.set()
        thread.join()
        server.stop()
