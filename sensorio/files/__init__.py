"""Find and open inputs: paths, patterns, URLs, compression and text."""
