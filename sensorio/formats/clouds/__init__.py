"""PCD, PLY and LAS files."""
