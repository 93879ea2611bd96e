"""Tables, columns, logs and reports, and their pandas and Arrow forms."""
