"""Readers of the calibration, trajectory and time files that data sets and calibration tools write."""
