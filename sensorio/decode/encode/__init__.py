"""Turn columns into bytes."""
