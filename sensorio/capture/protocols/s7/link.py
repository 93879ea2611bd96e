"""Siemens S7, through python-snap7."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from typing import Any

from sensorio.base.optional import require
from sensorio.capture.protocol import Link, RequestError
from sensorio.capture.urls import Url
from sensorio.spec.plc import Block
from sensorio.table.quality import BAD_REPLY, REFUSED, TIMEOUT

AREA_CODES = {"DB": 0x84, "M": 0x83, "I": 0x81, "Q": 0x82}
_LARGEST_PDU = 960
_HINT = "check the address and the block's size, that the block is not optimised, and that PUT/GET is permitted"


def area_and_number(area: str) -> tuple[int, int]:
    return (AREA_CODES["DB"], int(area[2:])) if area.startswith("DB") else (AREA_CODES[area], 0)


class S7Link(Link):
    """One request is one message: snap7's own splitting and merging, which may cut a value, are never triggered."""

    def __init__(self, url: Url, rack: int, slot: int) -> None:
        super().__init__()
        self._snap7, self._errors, self._types = (require(f"snap7{part}", "s7") for part in ("", ".error", ".type"))
        self._address = (url.host, url.number("rack", rack), url.number("slot", slot), url.port)
        self._client: Any = None
        if not logging.getLogger("snap7").handlers:
            logging.getLogger("snap7").addHandler(logging.NullHandler())  # Failures are reported as qualities.

    def _connect(self, timeout: float) -> None:
        self._client = self._snap7.Client()
        self._client.set_param(self._types.Parameter.PDURequest, _LARGEST_PDU)
        try:
            self._client.connect(*self._address)
        except Exception as error:  # Its parser raises whatever a strange peer leads it to.
            raise OSError(f"{error}; check the rack and slot too") from error
        self.pdu = max(64, min(_LARGEST_PDU, int(self._client.get_pdu_length())))

    def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client:
            client.disconnect()

    def _exchange(self, request: Sequence[Block], timeout: float) -> list[bytes]:
        client = self._client
        client.connection.socket.settimeout(timeout)  # snap7 ignores its own timeout parameter.
        items = [(*area_and_number(block.area), block.start, block.length) for block in request]
        if any(block.length > self.pdu - 18 for block in request):
            raise RequestError(BAD_REPLY, "the PLC has lowered its message size")
        try:
            if len(items) == 1:
                replies = [client.read_area(self._types.Area(items[0][0]), *items[0][1:])]
            else:
                response = client._send_receive(client.protocol.build_multi_read_request(items))
                replies = client.protocol.extract_multi_read_data(response, len(items))
        except self._errors.S7TimeoutError:
            self.close()
            raise RequestError(TIMEOUT) from None
        except self._errors.S7ConnectionError as error:
            raise ConnectionError(str(error)) from error
        except Exception as error:
            if isinstance(error, self._errors.S7ProtocolError) and re.search(
                r"failed: .*\(0x|S7 protocol error", str(error)
            ):
                raise RequestError(REFUSED, f"{error}; {_HINT}") from None
            self.close()
            raise RequestError(BAD_REPLY, str(error)) from None
        if [len(reply) for reply in replies] != [block.size for block in request]:
            self.close()
            raise RequestError(BAD_REPLY, "the reply is of another size than was asked for")
        return [bytes(reply) for reply in replies]
