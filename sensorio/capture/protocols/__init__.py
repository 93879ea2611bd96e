"""The links to devices. Each polled protocol has a folder."""
