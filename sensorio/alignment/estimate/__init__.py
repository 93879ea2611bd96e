"""Estimate the shift and drift of a clock from motion that two streams share."""
