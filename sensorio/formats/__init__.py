"""Read and write files. Each format has a folder."""
