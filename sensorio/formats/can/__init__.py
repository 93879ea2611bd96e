"""CAN logs: candump, ASC, BLF and TRC."""
