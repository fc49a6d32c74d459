"""Tables of mean scores, with a row for each data set and a column for each method."""

import pandas as pd

from experiments.common.reports import escape_markdown
from experiments.datasets.loading import REAL_DATASETS
from qtexture.methods import DEFAULT_METHOD

REAL_MEAN = "mean of the real sets"


def pivot_scores(means: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return `column` by set and method. The real sets come first, followed by their mean."""
    table = means.pivot(index="set", columns="method", values=column)
    table = table[sorted(table.columns, key=lambda method: method != DEFAULT_METHOD)]
    real_names = [name for name in REAL_DATASETS if name in table.index]
    real = table.loc[real_names]
    if len(real) == len(REAL_DATASETS):
        real.loc[REAL_MEAN] = real.mean(skipna=False)
    return pd.concat([real, table.drop(index=real_names)])


def format_scores(means: pd.DataFrame, column: str, best: str = "max") -> pd.DataFrame:
    """Return `pivot_scores` as text, with the tuned images' count and each row's best in bold."""
    scores = pivot_scores(means, column)
    table = scores.map("{:z.3f}".format, na_action="ignore")
    table = table.mask(
        scores.round(3).eq(scores.round(3).agg(best, axis=1), axis=0), "**" + table + "**"
    )
    table = table.rename(columns=escape_markdown)
    table.insert(0, "images tuned on", format_tuned_counts(means))
    return table.rename(index=escape_markdown).rename_axis("set").reset_index()


def format_tuned_counts(means: pd.DataFrame) -> pd.Series:
    """Return "N of M" by set: the images that the default method was tuned on, and all images."""
    counts = means.groupby("set")[["tuned", "images"]].max().astype(int)
    counts.loc[REAL_MEAN] = counts[counts.index.isin(REAL_DATASETS)].sum()
    return counts["tuned"].astype(str) + " of " + counts["images"].astype(str)
