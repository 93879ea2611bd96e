"""Small recordings of CSV streams, whose times are given in milliseconds."""

import numpy as np

from sensorio.torch import SampleDataset

MS = 1_000_000


def write_csv(path, ms, **columns):
    rows = zip(*(np.asarray(values).tolist() for values in (ms, *columns.values())), strict=True)
    path.write_text("\n".join([",".join(["time [ms]", *columns]), *(",".join(map(str, row)) for row in rows)]) + "\n")


def write_recording(folder, sample, streams=None, rest="", name="drive.yaml"):
    """Each CSV file of the folder is a stream, with any further keys from `streams`."""
    lines = [
        f"  {csv.stem}: {{path: {csv.name}, {(streams or {}).get(csv.stem, '')}}}"
        for csv in sorted(folder.glob("*.csv"))
    ]
    (folder / name).write_text("\n".join(["sensorio: 1", "streams:", *lines, f"sample: {{{sample}}}", rest]))
    return folder / name


def dataset_of(folder, sample, streams=None, rest="", **options):
    return SampleDataset(write_recording(folder, sample, streams, rest), **options)
