"""Compiled loops that move points."""
