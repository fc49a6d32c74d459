"""The method without markers, with each stage removed or replaced: classes unknown and given.

Without --data, it runs on mosaics of procedural textures that share one mean colour.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple
from unittest.mock import patch

import pandas as pd

from experiments.common.dataset_options import (
    create_dataset_parser,
    describe_tuning,
    get_result_path,
)
from experiments.common.default_method import (
    DEVELOPMENT_DATASETS,
    MOSAIC_DATASETS,
    add_subset_option,
    score_config,
    select_subsets,
)
from experiments.common.protocols import MODES
from experiments.common.provenance import get_option_values
from experiments.common.reports import escape_markdown, save_csv, save_markdown
from experiments.common.workers import map_in_processes
from experiments.datasets.loading import Case, Sample
from qtexture.methods.multiscale.config import DEFAULTS, Config
from qtexture.methods.multiscale.unsupervised import fitting, partitions
from qtexture.stages.morphology import repeat_sites

PACKAGE = "qtexture.methods.multiscale.unsupervised"
POOLS = {"real sets": DEVELOPMENT_DATASETS, "mosaics": MOSAIC_DATASETS}
TITLES = {"unknown": "Classes unknown (ARI)", "given": "Classes given (ARI)"}
BASELINE = "the whole method"


class Variant(NamedTuple):
    """Changed constants, substitutes for functions of `PACKAGE`, and the modes that it affects."""

    config: Config = DEFAULTS
    substitutes: tuple[tuple[str, Callable[..., Any]], ...] = ()
    modes: tuple[str, ...] = ("unknown",)


def change_constants(modes: tuple[str, ...] = ("unknown",), **changes: Any) -> Variant:
    """Return the variant with `changes` to the defaults."""
    return Variant(replace(DEFAULTS, **changes), modes=modes)


def substitute_function(name: str, function: Callable[..., Any]) -> Variant:
    """Return the variant that calls `function` in place of `name`."""
    return Variant(substitutes=((name, function),))


def omit_proposal(kind: type[partitions.Proposal]) -> Variant:
    """Return the variant in which the proposal `kind` never competes."""
    select_best = fitting.select_best

    def select_other(proposals: list[partitions.Proposal], *arguments: Any) -> Any:
        return select_best([each for each in proposals if not isinstance(each, kind)], *arguments)

    return Variant(substitutes=(("fitting.select_best", select_other),), modes=MODES)


VARIANTS = {
    BASELINE: Variant(modes=MODES),
    "no margin": substitute_function("fitting.find_margin", lambda *_: None),
    "no colour modes": change_constants(min_separation=math.inf, clear_separation=math.inf),
    "no clusters of pixels": omit_proposal(partitions.PixelClusters),
    "no clusters of cells": omit_proposal(partitions.CellClusters),
    "no regions": omit_proposal(partitions.RegionTree),
    "no test for one texture": substitute_function("fitting.measure_spread", lambda *_: math.inf),
    "features: one pyramid level": change_constants(windows=DEFAULTS.windows[:1]),
    "clusters: none from outliers": change_constants(("given",), min_mode_distance=0),
    "regions: slow features only": change_constants(appearance_weight=0, position_weight=0),
    "regions: no reassignment": substitute_function(
        "oversegmentation.reassign_cells", lambda features, weights, labels, config: labels
    ),
    "regions: no boundary refinement": substitute_function(
        "oversegmentation.refine_borders",
        lambda image, grid, labels, config: repeat_sites(labels, grid.blocks_per_cell),
    ),
    **{
        f"merging: no `{name}`": change_constants(
            merge_rule=DEFAULTS.merge_rule._replace(**{name: 0})
        )
        for name in ("appearance", "sharpness", "abruptness", "length")
    },
    "score: no slow features": change_constants(slow_weight=0),
    "score: no cost of classes": change_constants(class_cost=0),
    "classifier: one prototype": substitute_function(
        "models.split_groups", lambda points, groups: groups
    ),
}


def main(argv: list[str] | None = None) -> None:
    parser = create_dataset_parser(__doc__, count=3, size=128)
    add_subset_option(parser, 12)
    args = parser.parse_args(argv)
    datasets = select_subsets(parser, args)
    jobs = [(name, case) for name, cases in datasets.items() for case in cases]
    scores = pd.concat(map_in_processes(score_variants, jobs, bool(args.data)), ignore_index=True)
    save_csv(scores, get_result_path(args, "ablation", ".csv"), get_option_values(args))
    blocks: list[str | pd.DataFrame] = []
    for mode, rows in scores.groupby("mode", sort=False):
        blocks += [f"## {TITLES[mode]}", format_changes(rows)]
    inputs = (
        f"At most {args.subset} evenly spaced images of each set are used. "
        + escape_markdown(describe_tuning(datasets))
        if args.data
        else f"The inputs are {len(jobs)} mosaics, {args.size}², of textures of equal mean colour."
    )
    save_markdown(
        get_result_path(args, "ablation", ".md"),
        "Ablation of the method without markers",
        f"Generated by `python -m experiments.ablation`. {inputs}",
        "The first row is the mean score. The others are the mean change from it, ± twice its "
        "standard error over images. *same*: no image's score changed. No constant is tuned "
        "again, so with the classes unknown a change includes a shift of the stopping point. "
        "The margin, the colour modes and the test for one texture serve inputs that these sets "
        "lack, which the tests generate.",
        *blocks,
    )


def score_variant(sample: Sample, variant: Variant, mode: str) -> float:
    """Return the ARI of `variant`, or NaN if it is not run in `mode`."""
    if mode not in variant.modes:
        return math.nan
    with ExitStack() as stack:
        for name, function in variant.substitutes:
            stack.enter_context(patch(f"{PACKAGE}.{name}", function))
        return score_config(sample, variant.config, mode)


def score_variants(dataset_name: str, case: Case) -> pd.DataFrame:
    """Return a row for each mode, with the score of each variant."""
    sample = case.load()
    return pd.DataFrame(
        {"set": dataset_name, "image": case.name, "mode": mode}
        | {name: score_variant(sample, variant, mode) for name, variant in VARIANTS.items()}
        for mode in MODES
    )


def format_changes(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each variant's change from the baseline, for the pooled sets and for each set."""
    groups = {pool: scores[scores["set"].isin(names)] for pool, names in POOLS.items()}
    groups = {pool: rows for pool, rows in groups.items() if rows["set"].nunique() > 1}
    groups |= {escape_markdown(name): rows for name, rows in scores.groupby("set", sort=False)}
    table, variants = {}, [name for name in VARIANTS if scores[name].notna().any()]
    for name, rows in groups.items():
        changes = rows[variants].sub(rows[BASELINE], axis=0)
        table[name] = {variant: format_change(changes[variant]) for variant in variants}
        table[name][BASELINE] = f"{rows[BASELINE].mean():.3f}"
    return pd.DataFrame(table).rename_axis("variant").reset_index()


def format_change(changes: pd.Series) -> str:
    """Return the mean of `changes` with twice its standard error, or "same"."""
    if not changes.any():
        return "same"
    return f"{changes.mean():+z.3f}" + f" ± {2 * changes.sem():.3f}" * (len(changes) > 1)


if __name__ == "__main__":
    main()
