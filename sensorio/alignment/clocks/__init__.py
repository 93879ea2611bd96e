"""Correct each stream's times, and bring all streams to one clock."""
