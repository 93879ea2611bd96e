"""Compiled loops of time matching."""
