"""One self-contained HTML page about a log, a capture, a recording or a cloud."""
