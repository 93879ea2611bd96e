"""Pictures of clouds, labels and samples."""
