"""Compiled loops that unpack, parse and place points."""
