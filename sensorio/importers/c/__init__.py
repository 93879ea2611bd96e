"""C and C++ headers. libclang parses them; the offsets come from `sensorio.spec`."""
