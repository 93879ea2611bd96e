"""The calibration files of data sets and calibration tools."""
