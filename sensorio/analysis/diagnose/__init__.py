"""Find the mistake in a spec from the bytes of a log."""
