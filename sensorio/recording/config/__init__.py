"""Read a recording's YAML into a plan. Nothing here opens a stream."""
