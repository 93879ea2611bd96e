"""Decoding on many cores or machines. This is the only package that imports dask."""

from sensorio.base.optional import require

require("dask.dataframe", "dask")
require("distributed", "dask")

from sensorio.dask.frames import read  # noqa: E402

__all__ = ["read"]
