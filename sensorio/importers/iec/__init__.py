"""Import Siemens and IEC 61131-3 source text."""
