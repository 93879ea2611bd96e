"""A device in this process, with a range of 32-bit words. Word n holds n plus the URL's `offset`."""

from sensorio import UsageError, plugins

WORDS = plugins.Area("words", addresses=1 << 32, bits=32, prefix="W")


class RampLink(plugins.Link):
    def __init__(self, offset):
        super().__init__()
        self.offset = offset

    def open(self, timeout): ...

    def close(self): ...

    def exchange(self, request, timeout):
        [block] = request
        return [b"".join((number + self.offset).to_bytes(4, "big") for number in range(block.start, block.stop))]


class Ramp(plugins.PolledProtocol):
    title = "Ramp"
    endian = "big"
    areas = {WORDS.name: WORDS}
    schemes = {"ramp": plugins.UrlRules("ramp://NAME", port=1, options={"offset": range(1000)})}

    def address(self, text, settings, tag_settings):
        if not text.removeprefix("W").isdecimal():
            raise UsageError(f"'{text}' is no word; write one like W12")
        return plugins.Address(WORDS, int(text.removeprefix("W")))

    def link(self, url, plc):
        return RampLink(url.number("offset", 0))

    def limits(self, plc, link):
        return plugins.RequestLimits(max_length=4)
