"""`python -m experiments.verdict`."""

from experiments.verdict import main

main()
