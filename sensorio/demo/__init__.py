"""The generated data of `sensorio demo` and of the samples."""
