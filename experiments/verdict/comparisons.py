"""Measurements that compare the settings of a sweep, seed by seed."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from experiments.common.paper import CLUSTER_COUNT
from experiments.verdict.claims import CHANCE_ARI
from experiments.verdict.sweeps import FILTER_WINDOWS, PUBLISHED_READING, RIVALS

MARGINS = {  # claim: the sweep, the paper's setting, and its rivals (None for all other settings)
    "one_component": ("components", 1, None),
    "fifteen_clusters": ("n_clusters", CLUSTER_COUNT, None),
    "real_pca": ("features", "QPCA", ["real PCA"]),
    "window_mean": ("features", "QPCA", ["window mean"]),
    **{method: ("method", "shi-funt", [method]) for method in RIVALS},
    "photographs": ("bsds", PUBLISHED_READING, list(RIVALS)),
}


def pivot_sweep(points: pd.DataFrame, sweep: str, column: str = "value") -> dict[str, pd.DataFrame]:
    """Return a table of seeds by settings for each condition of `sweep` that has `column`."""
    rows = points[points["sweep"] == sweep].dropna(subset=column)
    return {
        str(condition): group.pivot_table(column, "seed", "setting", sort=False)
        for condition, group in rows.groupby("condition", sort=False)
    }


def compute_margins(table: pd.DataFrame, setting: Any, rivals: list[Any] | None) -> pd.Series:
    """Return each seed's margin of `setting` over the rival that has the best mean."""
    candidates = table[rivals] if rivals else table.drop(columns=setting)
    return table[setting] - table[candidates.mean().idxmax()]


def compute_fourier_speedups(points: pd.DataFrame) -> pd.DataFrame:
    """Return the direct path's time over the Fourier path's, by seed and window."""
    times = pivot_sweep(points, "filtering")
    return times["direct"] / times["Fourier"]


def find_best_colour_weight(points: pd.DataFrame) -> float:
    """Return the `colour_weight` with the best mean accuracy on the three granites together."""
    return points[points["sweep"] == "granite"].groupby("setting")["value"].mean().idxmax()


def compare_settings(points: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield rows with the columns of `Measurement`, and the seed."""

    def create_rows(
        claim: str, condition: str, values: pd.Series, is_vacuous: pd.Series | bool = False
    ) -> pd.DataFrame:
        columns = {"claim": claim, "condition": condition, "value": values}
        return pd.DataFrame(columns | {"is_vacuous": is_vacuous}).reset_index()

    for claim, (sweep, setting, rivals) in MARGINS.items():
        values = pivot_sweep(points, sweep)
        for condition, aris in pivot_sweep(points, sweep, "ari").items():
            margins = compute_margins(values[condition], setting, rivals)
            name = "BSDS500" if sweep == "bsds" else condition
            yield create_rows(claim, name, margins, aris[setting] < CHANCE_ARI)
    for condition, table in pivot_sweep(points, "sampling").items():
        yield create_rows("samplings", condition, table.max(axis=1) - table.min(axis=1))
    for claim in "granite", "boundary_errors":
        for condition, table in pivot_sweep(points, claim).items():
            yield create_rows(claim, condition, table[find_best_colour_weight(points)])
    is_fourier_faster = compute_fourier_speedups(points)[FILTER_WINDOWS[-1]] > 1
    yield create_rows("fourier", "192²", is_fourier_faster.astype(float))
