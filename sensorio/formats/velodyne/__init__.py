"""Network captures of Velodyne lidars as sweeps."""
