"""Make samples while their capture is being recorded."""
