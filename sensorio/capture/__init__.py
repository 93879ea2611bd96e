"""Live capture: request planning, the poller, the listener and the writer. Each polled protocol is in `protocols/`."""
