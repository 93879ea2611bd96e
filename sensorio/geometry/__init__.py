"""Transforms, frames, cameras, point clouds and calibration."""
