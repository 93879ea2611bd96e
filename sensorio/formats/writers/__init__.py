"""Write tables as Parquet, CSV, JSON Lines or npz."""
