"""Siemens S7."""
