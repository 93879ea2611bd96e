"""Annotations of images and clouds, and their file formats."""
