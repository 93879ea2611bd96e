"""The cache of a folder of images."""
