"""Show where each field of a spec lies."""
