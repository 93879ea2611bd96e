"""The cache of a recording's streams."""
