"""Clouds, images and labels, which augmentation moves together."""
