"""The default method with each stage removed: classes unknown, classes given, and markers.

Without --data, it runs on mosaics of procedural textures that share one mean colour.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from experiments.common.dataset_options import (
    create_dataset_parser,
    describe_tuning,
    get_result_path,
    select_datasets,
)
from experiments.common.default_method import ALL_MODES, ConfigScorer
from experiments.common.options import parse_positive_integer
from experiments.common.protocols import MODES
from experiments.common.reports import escape_markdown, save_csv, save_markdown
from experiments.common.workers import map_in_processes
from experiments.datasets.hard_cases import create_cases
from experiments.datasets.loading import REAL_DATASETS, Case, Sample, select_evenly
from experiments.datasets.mosaics import generate_random_mosaic, generate_textures
from qtexture.methods.multiscale.config import DEFAULTS, Config

MOSAIC_DATASETS = ("prague", "prague-grey", "outex", "vistex")
POOLS = {"real sets": REAL_DATASETS, "mosaics": MOSAIC_DATASETS}
TITLES = {
    "unknown": "Classes unknown (ARI)",
    "given": "Classes given (ARI)",
    "markers": "Markers (mean IoU)",
}
MARKERS = ("markers",)
BASELINE = "the whole method"


class Variant(NamedTuple):
    """A changed configuration, and the inputs on which it can change a result."""

    config: Config
    modes: tuple[str, ...] = ALL_MODES


def change_constants(**changes: Any) -> Config:
    """Return the defaults with `changes`."""
    return replace(DEFAULTS, **changes)


def disable_stage(name: str) -> Config:
    """Return the defaults without the stage `name`."""
    return change_constants(disabled_stages=frozenset([name]))


def remove_term(name: str) -> Config:
    """Return the defaults with the term `name` of the merge rule set to zero."""
    return change_constants(merge_rule=DEFAULTS.merge_rule._replace(**{name: 0.0}))


VARIANTS = {
    BASELINE: Variant(DEFAULTS),
    "features: one pyramid level": Variant(change_constants(windows=DEFAULTS.windows[:1])),
    "regions: slow features only": Variant(change_constants(plain_weight=0.0)),
    "regions: no reassignment": Variant(disable_stage("reassignment")),
    "regions: no boundary refinement": Variant(disable_stage("boundaries")),
    "merging: compact rule only": Variant(change_constants(min_compactness=-np.inf), MODES),
    "merging: dispersed rule only": Variant(change_constants(min_compactness=np.inf), MODES),
    **{
        f"merging: no `{name}`": Variant(
            remove_term(name), ALL_MODES if getattr(DEFAULTS.merge_rule.compact, name) else MODES
        )
        for name in (
            "textons", "colours", "brightness", "contrast", "length",
            "sharpness", "abruptness",
        )
    },
    "merging: no single-texture test": Variant(
        change_constants(min_split_cost=-np.inf), ("unknown",)
    ),
    "no colour phases": Variant(disable_stage("phases"), ("given",)),
    "no dispersed model": Variant(disable_stage("dispersed"), MODES),
    "markers: no regions": Variant(disable_stage("compact"), MARKERS),
    "linear classifier: one halving": Variant(change_constants(prototype_depth=1)),
    "markers: no pooling": Variant(disable_stage("pooling"), MARKERS),
    "markers: no class prior": Variant(change_constants(prior_weight=0.0), MARKERS),
}  # fmt: skip


def main(argv: list[str] | None = None) -> None:
    parser = create_dataset_parser(__doc__, count=3, size=128)
    parser.add_argument(
        "--subset",
        type=parse_positive_integer,
        default=12,
        help="evenly spaced images of each set (default: %(default)s)",
    )
    args = parser.parse_args(argv)
    datasets = select_datasets(parser, args, REAL_DATASETS + MOSAIC_DATASETS)
    if args.data:
        datasets = {name: select_evenly(cases, args.subset) for name, cases in datasets.items()}
    else:
        generate = partial(generate_equal_mean_sample, args.size, args.seed)
        datasets = {"generated": create_cases(generate, args.count)[: args.limit]}
    jobs = [(name, case, args.seed) for name, cases in datasets.items() for case in cases]
    scores = pd.concat(map_in_processes(score_variants, jobs, bool(args.data)), ignore_index=True)
    save_csv(scores, get_result_path(args, "ablation", ".csv"))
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
        "Ablation of the default method",
        f"Generated by `python -m experiments.ablation`. {inputs}",
        "The first row is the mean score. The others are the mean change from it, ± twice its "
        "standard error over images. *n/a*: the stage is not part of this mode. "
        "*same*: computed, and no image's score changed. No constant is tuned "
        "again, so with the classes unknown a change includes a shift of the stopping point.",
        *blocks,
    )


def generate_equal_mean_sample(size: int, first_seed: int, index: int) -> Sample:
    """Return a mosaic of 4 to 6 textures of one mean colour, each in two regions."""
    seed, class_count = first_seed + index, 4 + index % 3
    textures = generate_textures(class_count, seed, size, equal_means=True)
    mosaic = generate_random_mosaic(class_count, seed, size, textures, 2 * class_count)
    return Sample(f"{seed:03}", mosaic.image, [mosaic.truth])


def score_variants(dataset_name: str, case: Case, seed: int) -> pd.DataFrame:
    """Return a row for each mode, with the score of each variant, or NaN if not applicable."""
    sample = case.load()
    scorer = ConfigScorer(sample, seed)
    return pd.DataFrame(
        {"set": dataset_name, "image": case.name, "mode": mode}
        | {
            name: scorer.score_config(variant.config, mode) if mode in variant.modes else np.nan
            for name, variant in VARIANTS.items()
        }
        for mode in ALL_MODES
    )


def format_changes(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each variant's change from the baseline, for the pooled sets and for each set."""
    groups = {pool: scores[scores["set"].isin(names)] for pool, names in POOLS.items()}
    groups = {pool: rows for pool, rows in groups.items() if rows["set"].nunique() > 1}
    groups |= {escape_markdown(name): rows for name, rows in scores.groupby("set", sort=False)}
    table = {}
    for name, rows in groups.items():
        changes = rows[list(VARIANTS)].sub(rows[BASELINE], axis=0)
        table[name] = {variant: format_change(changes[variant].dropna()) for variant in VARIANTS}
        table[name][BASELINE] = f"{rows[BASELINE].mean():.3f}"
    return pd.DataFrame(table).rename_axis("variant").reset_index()


def format_change(changes: pd.Series) -> str:
    """Return the mean of `changes` with twice its standard error, "same" or "n/a"."""
    if not changes.any():
        return "same" if len(changes) else "n/a"
    return f"{changes.mean():+z.3f}" + f" ± {2 * changes.sem():.3f}" * (len(changes) > 1)


if __name__ == "__main__":
    main()
