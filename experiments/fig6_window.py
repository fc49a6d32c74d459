"""Shi and Funt's Fig. 6: the effect of the window's side, in pixels."""

from experiments.common.option_sweep import Sweep, run_sweep
from experiments.common.options import parse_positive_integer
from experiments.common.paper import WINDOW

SWEEP = Sweep("window", parse_positive_integer, WINDOW, [7, 13, 21], [3, 5, 7, 13, 21, 31, 45, 63])


def main(argv: list[str] | None = None) -> None:
    run_sweep(SWEEP, "fig6_window", __doc__, argv)


if __name__ == "__main__":
    main()
