"""Captures: the `.sio` files that sensorio records."""
