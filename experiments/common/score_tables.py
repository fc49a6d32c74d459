"""Tables of mean scores, with a row for each data set and a column for each method."""

from collections.abc import Mapping, Sequence

import pandas as pd

from experiments.common.reports import escape_markdown
from experiments.datasets.groups import (
    NINE_DATASETS,
    REAL_DATASETS,
    SMALL_DATASETS,
    TRANSFER_DATASETS,
    VALIDATION_DATASETS,
    WIDE_DATASETS,
)
from qtexture.methods import DEFAULT_METHOD

type Groups = Mapping[str, Sequence[str]]  # a row's title, and the data sets that it averages

SMALL_MEAN = "mean of the small sets"
WIDE_MEAN = "mean of the wide sets"
NINE_MEAN = "mean of the nine sets"
TRANSFER_MEAN = "mean of the eleven sets"
DEVELOPMENT_MEAN = "mean of the development sets above"
VALIDATION_MEAN = "mean of the validation sets above"
TUNING_NOTE = (
    "*Images tuned on* counts those that the default method was tuned on. Its current constants "
    "were chosen on the development sets, and not on the *validation* sets; of these, adp and "
    "deepglobe were tuned on in an earlier release, so they count as tuned on."
)


def split_by_role(names: Sequence[str]) -> dict[str, list[str]]:
    """Return two groups: the development sets among `names`, and the validation sets."""
    return {
        DEVELOPMENT_MEAN: [name for name in names if name not in VALIDATION_DATASETS],
        VALIDATION_MEAN: [name for name in names if name in VALIDATION_DATASETS],
    }


UNSUPERVISED_GROUPS: Groups = {NINE_MEAN: NINE_DATASETS, **split_by_role(NINE_DATASETS)}
TRANSFER_GROUPS: Groups = {TRANSFER_MEAN: TRANSFER_DATASETS, **split_by_role(TRANSFER_DATASETS)}
MARKER_GROUPS: Groups = {
    SMALL_MEAN: SMALL_DATASETS,
    WIDE_MEAN: WIDE_DATASETS,
    **split_by_role(REAL_DATASETS),
}


def add_group_rows(table: pd.DataFrame, groups: Groups, statistic: str = "mean") -> pd.DataFrame:
    """Order a table that is indexed by set: each group's sets, then its `statistic`; then the rest.

    A group with a missing set gets no row, and a missing value makes the group's value missing.
    """
    rows: dict[str, pd.Series] = {}
    for title, names in groups.items():
        rows |= {name: table.loc[name] for name in names if name in table.index}
        if all(name in table.index for name in names):
            rows[title] = table.loc[list(names)].agg(statistic, skipna=False)
    rows |= dict(table.iterrows())
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="set"), table.columns)


def pivot_scores(means: pd.DataFrame, column: str, groups: Groups) -> pd.DataFrame:
    """Return `column` by set and method, with the means of `groups`. Ours comes first."""
    table = means.pivot(index="set", columns="method", values=column)
    table = table[sorted(table.columns, key=lambda method: not method.startswith(DEFAULT_METHOD))]
    return add_group_rows(table, groups)


def format_scores(
    means: pd.DataFrame, column: str, best: str | None = "max", groups: Groups = UNSUPERVISED_GROUPS
) -> pd.DataFrame:
    """Return `pivot_scores` as text, with the tuned images' count and each row's best in bold."""
    scores = pivot_scores(means, column, groups).round(3)
    table = scores.map("{:z.3f}".format, na_action="ignore")
    if best:
        is_best = scores.eq(scores.agg(best, axis=1), axis=0)
        table = table.mask(is_best, scores.map("**{:z.3f}**".format))
    return insert_set_columns(table.rename(columns=escape_markdown), means, groups)


def insert_set_columns(table: pd.DataFrame, means: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    """Return a table that is indexed by set, after columns of the set and its tuned images."""
    table = table.copy()
    table.insert(0, "images tuned on", table.index.map(format_tuned_counts(means, groups)))
    return table.rename(index=escape_markdown).rename_axis("set").reset_index()


def format_tuned_counts(means: pd.DataFrame, groups: Groups) -> pd.Series:
    """Return "N of M" by set: the images that the default method was tuned on, and all images."""
    counts = means.groupby("set")[["tuned", "images"]].max()
    counts = add_group_rows(counts, groups, "sum").astype(int).astype(str)
    texts = counts["tuned"] + " of " + counts["images"]
    return texts.mask(texts.index.isin(VALIDATION_DATASETS), texts + ", validation")


def average_rows(scores: pd.DataFrame, keys: Sequence[str] = ("set", "method")) -> pd.DataFrame:
    """Return the means of per-image `scores` by `keys`, with the counts `images` and `tuned`."""
    groups = scores.groupby(list(keys))
    means = groups.mean(numeric_only=True)
    return means.assign(images=groups.size(), tuned=groups["tuned"].sum()).reset_index()
