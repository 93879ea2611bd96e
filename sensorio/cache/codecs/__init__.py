"""How tables, clouds and images are stored in a cache."""
