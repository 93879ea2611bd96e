"""Recordings: streams on one clock, and the samples that a model trains on."""
