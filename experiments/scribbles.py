"""Score the default method with markers, beside a random forest and boosted trees.

Every set is scored with markers. A set with markers/ is also scored on transfer to other images,
corrective strokes, calibration and area error. Rows of other sets and methods are kept.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from tqdm import tqdm

from experiments.common import protocols
from experiments.common.dataset_options import (
    add_methods_option,
    create_dataset_parser,
    get_result_path,
    select_datasets,
)
from experiments.common.marker_methods import METHODS, FittedMethod, fit_method
from experiments.common.reports import save_csv, save_markdown, update_csv
from experiments.common.score_tables import (
    MARKER_GROUPS,
    TRANSFER_GROUPS,
    TUNING_NOTE,
    Groups,
    average_rows,
    format_scores,
    insert_set_columns,
    pivot_scores,
)
from experiments.datasets.groups import NON_TRANSFER_DATASETS, WIDE_DATASETS
from experiments.datasets.loading import Case, Sample
from qtexture.methods import DEFAULT_METHOD

CORRECTION_STEP = 2  # corrective strokes are scored on every second image
ROUNDS = [f"round_{index}" for index in range(protocols.CORRECTION_ROUNDS + 1)]


class Section(NamedTuple):
    """A table of the page: one score by set and method."""

    title: str
    explanation: str
    best: str | None = "max"
    groups: Groups = MARKER_GROUPS


SECTIONS = {  # by column
    "markers": Section("Markers", "Mean IoU of each image's main classes, from its own markers."),
    ROUNDS[-1]: Section(
        "After five corrective strokes",
        "Mean IoU on every second image. Each stroke is drawn on the largest connected error of "
        "that method's previous result.",
    ),
    "transfer": Section(
        "Transfer",
        "A model fitted to the markers of images 0, 4, 8, … labels the other images. Mean IoU.",
        groups=TRANSFER_GROUPS,
    ),
    "area_error": Section(
        "Area error",
        "The larger over the smaller of the true and the found area of an image's smallest main "
        "class. Medians over images; 1 is exact.",
        "min",
    ),
    "calibration_error": Section(
        "Expected calibration error",
        "The mean gap between `predict_proba`'s largest probability and the accuracy, in "
        f"{protocols.CALIBRATION_BINS} bins, on each image's unmarked pixels. Lower is better.",
        "min",
    ),
    "low_confidence_error_share": Section(
        "Errors in the least confident tenth",
        "The share of each image's errors that lie in its least confident tenth of pixels. An "
        "uninformative confidence scores 0.1. A method with fewer errors can score higher.",
    ),
    "blur": Section(
        "The peers' blur",
        "The sigma, in pixels, of the Gaussian that smooths a peer's probabilities.",
        None,
        {},
    ),
}


def main(argv: list[str] | None = None) -> None:
    parser = create_dataset_parser(__doc__, size=256)
    add_methods_option(parser, METHODS)
    args = parser.parse_args(argv)
    rows = [
        row
        for name, cases in select_datasets(parser, args).items()
        if len(cases[0].load().truths) == 1  # annotators' regions are not classes
        for method in args.methods
        for row in score_dataset(name, cases, method, args.seed)
    ]
    if not rows:
        parser.error("these data sets have several masks per image, so markers are undefined")
    path = get_result_path(args, "scribbles", ".csv")
    write_report(update_csv(pd.DataFrame(rows).round(4), path), path)


def score_dataset(name: str, cases: list[Case], method: str, seed: int) -> list[dict[str, Any]]:
    """Return a row per image. The set's settings and transfer scores are repeated in each."""
    samples = [case.load() for case in cases]
    fitted = fit_method(method, name, samples, seed)
    has_all_protocols = cases[0].has_marker_file and len(cases) >= protocols.TRANSFER_STEP
    rows = []
    for index, model in enumerate(tqdm(fitted.models, name, len(cases), disable=None)):
        sample = samples[index]
        labels = model.predict(sample.image)
        row = {"set": name, "method": method, **cases[index].get_columns(), **fitted.settings}
        row["markers"] = protocols.score_marked_classes(labels, sample)
        if has_all_protocols:
            row |= protocols.evaluate_calibration(model, sample)
            if name not in WIDE_DATASETS:
                row["area_error"] = protocols.compute_area_error(labels, sample)
            if index % CORRECTION_STEP == 0:
                scores = protocols.evaluate_corrections(fitted.segment_image, sample, labels)
                row |= dict(zip(ROUNDS, scores, strict=True))
        rows.append(row)
    if not has_all_protocols or name in NON_TRANSFER_DATASETS:
        return rows
    transfer_scores = _score_transfer(method, fitted, samples)
    return [row | transfer_scores for row in rows]


def write_report(scores: pd.DataFrame, path: Path) -> None:
    """Write the means and the page beside the CSV file at `path`."""
    means = average_rows(scores)
    if "area_error" in scores:
        means["area_error"] = scores.groupby(["set", "method"])["area_error"].median().to_numpy()
    save_csv(means, path.with_stem(f"{path.stem}_means"))
    blocks: list[str | pd.DataFrame] = [
        "Generated by `python -m experiments.scribbles`. The markers are four simulated strokes "
        f"per class, except in grabcut, where people drew them. {TUNING_NOTE} "
        "[The manual](../../docs/benchmarks.md) defines the sets and the protocols."
    ]
    if "normalized_transfer" in means:
        normalized = means[["set", "tuned", "images"]].assign(
            method=f"{DEFAULT_METHOD}, normalize", transfer=means["normalized_transfer"]
        )
        means = pd.concat([means, normalized.dropna()])
    for column, (title, explanation, best, groups) in SECTIONS.items():
        if column in means:
            table = format_scores(means.dropna(subset=column), column, best, groups)
            blocks += [f"## {title}", explanation, table]
    if ROUNDS[0] in means:
        blocks += ["## Mean IoU after each corrective stroke", _format_rounds(means)]
    save_markdown(path.with_suffix(".md"), "Accuracy with markers", *blocks)


def _score_transfer(
    method: str, fitted: FittedMethod, samples: Sequence[Sample]
) -> dict[str, float]:
    scores = {"transfer": protocols.evaluate_transfer(fitted.fit, samples)}
    if method == DEFAULT_METHOD:
        fit_normalized = partial(fitted.fit, normalize=True)
        scores["normalized_transfer"] = protocols.evaluate_transfer(fit_normalized, samples)
    return scores


def _format_rounds(means: pd.DataFrame) -> pd.DataFrame:
    means = means.dropna(subset=ROUNDS[0])
    columns = {
        name.replace("_", " "): pivot_scores(means, name, MARKER_GROUPS).stack() for name in ROUNDS
    }
    table = pd.DataFrame(columns).dropna().reset_index("method")
    return insert_set_columns(table, means, MARKER_GROUPS)


if __name__ == "__main__":
    main()
