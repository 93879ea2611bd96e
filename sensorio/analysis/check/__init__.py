"""Check a log against its spec."""
