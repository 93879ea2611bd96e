"""Read a spec's YAML into the model."""
