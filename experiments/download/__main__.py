"""`python -m experiments.download`."""

from experiments.download import main

main()
