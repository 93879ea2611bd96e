"""Write the files in this folder again."""

from pathlib import Path

from sensorio.analysis.demo_data import write_drive

write_drive(Path(__file__).parent, seconds=10)
