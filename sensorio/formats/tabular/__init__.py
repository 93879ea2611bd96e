"""CSV, JSON Lines and Parquet files as tables."""
