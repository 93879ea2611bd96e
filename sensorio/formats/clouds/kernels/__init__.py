"""Compiled loops that unpack and parse points."""
