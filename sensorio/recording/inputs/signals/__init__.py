"""Inputs that are columns of a table."""
