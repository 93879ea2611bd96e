"""UDP payloads in network captures."""
