"""The inputs and targets of a sample."""
