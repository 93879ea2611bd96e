"""Files to logs, and tables to files."""
