"""`python -m experiments.robustness`."""

from experiments.robustness import main

main()
