"""Errors, time parsing, atomic writes, optional imports, threads and the `kernel` decorator."""
