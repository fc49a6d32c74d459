"""`python -m experiments.speed`."""

from experiments.speed import main

main()
