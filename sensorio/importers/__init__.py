"""Other descriptions of bytes, turned into the YAML of a spec."""
