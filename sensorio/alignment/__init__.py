"""Clocks, matching and windows."""
