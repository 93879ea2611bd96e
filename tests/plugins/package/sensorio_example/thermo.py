"""A thermometer's log: `THM1`, and then for each reading its Unix seconds and its hundredths of a degree."""

import numpy as np

import sensorio
from sensorio import plugins

MAGIC = b"THM1"
READING = np.dtype([("seconds", "<u4"), ("hundredths", "<i2")])


class Thermo(plugins.Format):
    title = "a thermometer log"
    magic = (MAGIC,)
    options = {"probe_offset": plugins.Option("For a thermometer log: degrees to add.", float)}

    def open(self, source, spec, probe_offset=0.0):
        return ThermoReader(source, probe_offset)


class ThermoReader(plugins.Reader):
    def __init__(self, source, probe_offset):
        super().__init__(source)
        self.probe_offset = probe_offset

    def decode(self, data):
        if not data.startswith(MAGIC):
            raise sensorio.DecodeError("it does not start with THM1", 0, self.source.name)
        count, rest = divmod(len(data) - len(MAGIC), READING.itemsize)
        if rest:
            self.skip(len(data) - rest, rest, "the last reading is cut off")
        readings = np.frombuffer(data, READING, count, len(MAGIC))
        columns = {"celsius": readings["hundredths"] / 100 + self.probe_offset}
        time = readings["seconds"].astype(np.int64) * 10**9
        return {"readings": sensorio.Table.from_columns(columns, time=time, clock="utc")}
