"""Choose, split, normalise and stack samples."""
