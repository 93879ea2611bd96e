"""Stand in for a PLC."""
