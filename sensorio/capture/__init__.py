"""Live capture: request planning, links to devices, the poller, the writer and the simulator."""
