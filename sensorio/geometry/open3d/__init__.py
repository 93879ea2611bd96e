"""The bridge to Open3D."""
