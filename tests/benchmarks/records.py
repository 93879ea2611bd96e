"""64-byte big-endian records of 19 fields, from a file to a DataFrame."""

import numpy as np
import pandas as pd

import sensorio
from tests.benchmarks.harness import MB, SIZE, best_times, compare

TYPES = ["u64", "f64", *["f32"] * 6, "u32", "i32", *["i16"] * 5, "u16", "u16", "u8", "u8"]
DTYPE = np.dtype([(f"v{index}", f">{name[0]}{int(name[1:]) // 8}") for index, name in enumerate(TYPES)])
FIELDS = ", ".join(f"v{index}: {name}" for index, name in enumerate(TYPES))
SPEC = f"sensorio: 1\nname: wide\nendian: big\nlayout: packed\nfields: [{FIELDS}]\ntime: {{field: v0, unit: us}}\n"


def make(size):
    random = np.random.default_rng(0)
    records = np.empty(size // DTYPE.itemsize, DTYPE)
    for name in DTYPE.names:
        records[name] = random.integers(0, 250, len(records))
    records["v0"] = np.arange(len(records)) * 1000
    return records


def run(folder):
    assert (DTYPE.itemsize, len(DTYPE)) == (64, 19)
    path, records, spec = folder / "records.bin", make(SIZE), sensorio.parse_spec(SPEC)
    records.tofile(path)

    def ours():
        return sensorio.read_table(path, spec).to_pandas()

    def peer():
        return pd.DataFrame(np.fromfile(path, DTYPE).astype(DTYPE.newbyteorder("=")))

    pd.testing.assert_frame_equal(ours().drop(columns="time"), peer())
    plain = records.view(np.uint8)
    mine, theirs, copy = (SIZE / MB / seconds for seconds in best_times(ours, peer, plain.copy))
    compare("64-byte big-endian records", mine, "np.fromfile, astype, DataFrame", theirs, 5)
    compare("", mine, "memory copy", copy, 0.8)
