"""Shi and Funt's Fig. 7: the effect of the threshold at which merging by Eq. 10 stops."""

from experiments.common.option_sweep import Sweep, run_sweep
from experiments.common.paper import THRESHOLD

SWEEP = Sweep("threshold", float, THRESHOLD, [4.5, 6, 8.5], [2, 3, 4, 5, 6, 8.5, 12, 20, 50, 150])


def main(argv: list[str] | None = None) -> None:
    run_sweep(SWEEP, "fig7_threshold", __doc__, argv)


if __name__ == "__main__":
    main()
