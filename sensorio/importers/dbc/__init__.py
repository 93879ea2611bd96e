"""Import a CAN database."""
