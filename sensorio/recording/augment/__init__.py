"""Random changes to training samples, which labels and calibration follow."""
