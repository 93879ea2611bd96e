"""Decoding on Dask: many files, or ranges of one, on many cores or machines."""
