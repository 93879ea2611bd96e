"""The built-in polled protocols. Each is one folder, and one line in `PROTOCOLS` (spec/protocols.py)."""
