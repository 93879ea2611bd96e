"""The sections of a report. Each module adds its own to a page."""
