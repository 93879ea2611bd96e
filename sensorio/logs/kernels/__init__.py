"""Compiled loops that find the records of self-describing files and containers."""
