"""Real servers on loopback, and a proxy that spoils their replies."""

import asyncio
import contextlib
import os
import select
import socket
import struct
import threading
import time

from pymodbus import FramerType
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

import sensorio

HOST = "127.0.0.1"
PATIENCE = 30


def table_text(*tags, name="press", **plc):
    """Each tag is "name address type", and then any further keys."""
    settings = {"protocol": "modbus", "every": "20ms", "timeout": "10s"} | plc
    if settings["protocol"] == "modbus":
        settings = {"addressing": "zero-based", "area": "holding", "order": "ABCD"} | settings
    lines = ["sensorio: 1", f"name: {name}", "plc:", *(f"  {key}: {value}" for key, value in settings.items()), "tags:"]
    for tag in tags:
        tag_name, address, kind, *more = tag.split(maxsplit=3)
        lines.append(f"  - {tag_name}: {{{', '.join([f'address: {address}', f'type: {kind!r}', *more])}}}")
    return "\n".join(lines) + "\n"


def table(*tags, **plc):
    return sensorio.parse_spec(table_text(*tags, **plc))


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return result


def until(rows, condition):
    """Give the rows up to and including the first that meets the condition."""
    taken, deadline = [], time.monotonic() + PATIENCE
    for row in rows:
        taken.append(row)
        if condition(row):
            return taken
        assert time.monotonic() < deadline, f"no row met the condition; the last was {row}"
    raise AssertionError("the rows ended")


def is_good(row):
    return row.quality() == "good"


def first_polled(spec, url):
    with sensorio.connect(spec, url) as plc:
        return until(plc.poll(), lambda row: row.quality() != "overrun")[-1]


def device(unit=1, holding=None, inputs=None, coils=(False,), discrete=(False,)):
    """Registers are {start: values}. Unless they are given, holding register n holds 1000 * unit + n."""

    def registers(runs):
        return [SimData(start, values=list(values), datatype=DataType.REGISTERS) for start, values in runs.items()]

    bits = [[SimData(0, values=list(values), datatype=DataType.BITS)] for values in (coils, discrete)]
    holding = holding or {0: range(1000 * unit, 1000 * unit + 600)}
    return SimDevice(unit, simdata=(*bits, registers(holding), registers(inputs or {0: [0]})))


class ModbusServer:
    def __init__(self, *devices, rtu=False, port=0):
        async def start():
            framer = FramerType.RTU if rtu else FramerType.SOCKET
            server = ModbusTcpServer(list(devices or [device()]), address=(HOST, port), framer=framer)
            await server.serve_forever(background=True)
            return server

        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._run(start())
        self.port = self._server.transport.sockets[0].getsockname()[1]
        self.url = f"modbus{'+rtu' * rtu}://{HOST}:{self.port}"

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE)

    def set(self, address, values):
        self._run(self._server.async_setValues(1, 16, address, values))

    def close(self):
        self._run(self._server.shutdown())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class S7Server:
    """`areas` maps "DB1", "M", "I" or "Q" to a bytearray, which stays shared with the server."""

    def __init__(self, **areas):
        from snap7.server import Server
        from snap7.type import SrvArea

        self._server = Server(log=False)
        for name, data in areas.items():
            kind = {"D": SrvArea.DB, "M": SrvArea.MK, "I": SrvArea.PE, "Q": SrvArea.PA}[name[0]]
            self._server.register_area(kind, int(name[2:] or 0), data)
        self._server.start_to(HOST, 0)
        self.port = self._server.server_socket.getsockname()[1]
        self.url = f"s7://{HOST}:{self.port}"

    def close(self):
        threading.Thread(target=self._server.stop, daemon=True).start()  # It takes seconds.


class Proxy:
    """Relays to a server, from a TCP port or from a pty.

    `fault(request, reply)` gives the steps to take in place of the reply: bytes to send, seconds to wait, or "reset".
    On a bus, as behind a transparent gateway, a late reply goes to whoever is connected by then.
    """

    def __init__(self, server, serial=False):
        self.fault, self.exchanges, self.connections = None, [], 0
        self._port, self._closed, self._is_bus = server.port, False, "+rtu" in server.url
        self._client = self._upstream = self._listener = None
        if serial:
            import tty

            master, self._slave = os.openpty()
            tty.setraw(self._slave)
            self._client = os.fdopen(master, "r+b", buffering=0)
            self.url = f"modbus+serial://{os.ttyname(self._slave)}?baud=115200"
        else:
            self._listener = socket.create_server((HOST, 0))
            self.url = f"{server.url.rpartition(':')[0]}:{self._listener.getsockname()[1]}"
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        while not self._closed:
            self._accept(0)
            watched = [end for end in (self._client, self._listener) if end]
            if self._client in select.select(watched, [], [], 0.02)[0]:
                try:
                    self._relay()
                except OSError:
                    self._hang_up()

    def _accept(self, wait):
        if self._listener and select.select([self._listener], [], [], wait)[0]:
            self._hang_up()
            self._client = self._listener.accept()[0]
            self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.connections += 1

    def _relay(self):
        size = 8 if self._is_bus else 4096
        request = self._client.recv(size) if self._listener else self._client.read(size)
        if not request or (request.startswith(b"\3\0\0") and request[5:6] == b"\x80"):
            raise ConnectionError  # The client has left, or an S7 client says that it will.
        fault = self.fault
        self._upstream = self._upstream or socket.create_connection((HOST, self._port), PATIENCE)
        self._upstream.sendall(request)
        reply = self._upstream.recv(4096)
        self.exchanges.append((request, reply))
        for step in fault(request, reply) if fault else [reply]:
            if step == "reset":
                self._client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                raise ConnectionError
            if isinstance(step, float):
                time.sleep(step)
                if self._is_bus:
                    self._accept(0)
            else:
                (self._client.sendall if self._listener else self._client.write)(step)

    def _hang_up(self):
        for end in (self._client, self._upstream):
            if end:
                with contextlib.suppress(OSError):
                    end.close()
        self._client = self._upstream = None

    def close(self):
        self._closed = True
        self._thread.join()
        self._hang_up()
        self._listener.close() if self._listener else os.close(self._slave)


def rtu_frame(body):
    crc = 0xFFFF
    for byte in body:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xA001 * (crc & 1)
    return body + crc.to_bytes(2, "little")


class Rig(contextlib.ExitStack):
    """Starts things, and stops them at the end of the test."""

    def keep(self, thing):
        return self.enter_context(contextlib.closing(thing))

    def modbus(self, *devices, **options):
        return self.keep(ModbusServer(*devices, **options))

    def s7(self, **areas):
        return self.keep(S7Server(**areas))

    def proxy(self, server):
        return self.keep(Proxy(server))

    def line(self, kind, *devices):
        """Give a server, and a proxy that reaches it by "tcp", "rtu" or "serial"."""
        server = self.modbus(*devices, rtu=kind != "tcp")
        return server, self.keep(Proxy(server, kind == "serial"))

    def closed_port(self):
        """Give a socket that holds a port and refuses connections to it."""
        holder = self.enter_context(socket.socket())
        holder.bind((HOST, 0))
        return holder

    def poll(self, spec, url=None):
        return self.enter_context(sensorio.connect(spec, url)).poll()
