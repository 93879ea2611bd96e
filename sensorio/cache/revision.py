"""The revision of the decoders, which every cache records."""

DECODER_REVISION = 3
"""Raise it with any change that gives other values for the same input, so that caches are built again.

A cache that states none has revision 1.
"""
