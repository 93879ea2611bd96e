"""Keep decoded data on disk, and map it from then on."""
