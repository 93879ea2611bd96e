"""Plug-ins that use only `sensorio.plugins`."""
