"""Compiled loops of the decoder. They are driven by tables, so a new spec compiles nothing."""
