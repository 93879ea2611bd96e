"""Import register maps and tag tables from CSV files and workbooks."""
