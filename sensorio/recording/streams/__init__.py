"""Open the streams of a recording."""
