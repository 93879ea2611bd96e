"""Compiled loops that find packets and join their fragments."""
