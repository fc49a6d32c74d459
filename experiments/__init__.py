"""One script for each figure or table: run `python -m experiments.NAME --help`."""
