"""`python -m experiments.validation`."""

from experiments.validation import main

main()
