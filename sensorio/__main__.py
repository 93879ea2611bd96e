"""`python -m sensorio`."""

from sensorio.cli.app import main

main()
