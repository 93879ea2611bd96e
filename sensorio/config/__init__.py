"""YAML with lines and columns, which specs, plant files and recordings are all read with."""
