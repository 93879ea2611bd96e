"""Files that are simply the frames, records or points of a spec."""
