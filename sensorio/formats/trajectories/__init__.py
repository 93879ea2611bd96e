"""Files of poses and lists of times."""
