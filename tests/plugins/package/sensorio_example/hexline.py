"""The client sends a line of names. The device answers with a line that has each value in hex, or `?`."""

import contextlib
import socket
import socketserver
import threading

from sensorio import plugins


class HexLineLink(plugins.Link):
    def __init__(self, url):
        super().__init__()
        self.address = (url.host, url.port)
        self.resources = contextlib.ExitStack()

    def open(self, timeout):
        connection = self.resources.enter_context(socket.create_connection(self.address, timeout))
        self.stream = self.resources.enter_context(connection.makefile("rwb"))

    def exchange(self, request, timeout):
        self.stream.write(" ".join(block.area.name for block in request).encode() + b"\n")
        self.stream.flush()
        line = self.stream.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("the device closed the connection")
        if b"?" in line:
            raise plugins.RequestError(plugins.REFUSED, "no such variable")
        try:
            return [bytes.fromhex(word) for word in line.decode().split()]
        except ValueError:
            raise plugins.RequestError(plugins.BAD_REPLY, "the reply is not hex") from None

    def close(self):
        self.resources.close()


class HexLine(plugins.PolledProtocol):
    title = "HexLine"
    schemes = {"hexline": plugins.UrlRules("hexline://HOST[:7000]", port=7000)}
    settings = {"max_names": plugins.Setting("The most names in a request.", range(1, 101), default=20)}

    def link(self, url, plc):
        return HexLineLink(url)

    def limits(self, plc, link):
        return plugins.RequestLimits(max_blocks=plc.settings["max_names"])

    @contextlib.contextmanager
    def simulate(self, spec, host, port):
        memory = plugins.SimulatedMemory(spec)

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                for line in self.rfile:
                    values = {block.area.name: data.hex() for block, data in memory.areas().items()}
                    reply = " ".join(values.get(name, "?") for name in line.decode().split())
                    self.wfile.write(reply.encode() + b"\n")

        with socketserver.ThreadingTCPServer((host, port), Handler) as server:
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"hexline://{host}:{server.server_address[1]}"
            finally:
                server.shutdown()
