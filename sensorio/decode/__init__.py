"""Bytes to columns, and back. Nothing in this package does I/O."""
