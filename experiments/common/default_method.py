"""The default method's score under other constants, and the data sets that it is scored on."""

import argparse
from functools import partial

from experiments.common.dataset_options import select_datasets
from experiments.common.options import parse_positive_integer
from experiments.datasets.groups import NINE_DATASETS, VALIDATION_DATASETS
from experiments.datasets.hard_cases import create_cases
from experiments.datasets.loading import Case, Sample, select_evenly
from experiments.datasets.mosaics import generate_random_mosaic, generate_textures
from qtexture.methods.multiscale.config import Config
from qtexture.metrics import compute_ari
from qtexture.segmentation import fit_predictor
from qtexture.tiling.sources import as_source

DEVELOPMENT_DATASETS = tuple(name for name in NINE_DATASETS if name not in VALIDATION_DATASETS)
MOSAIC_DATASETS = ("prague", "prague-grey", "outex")


def add_subset_option(parser: argparse.ArgumentParser, default: int) -> None:
    """Add `--subset`, which `select_subsets` reads."""
    help_text = "evenly spaced images of each set (default: %(default)s)"
    parser.add_argument("--subset", type=parse_positive_integer, default=default, help=help_text)


def select_subsets(
    parser: argparse.ArgumentParser, args: argparse.Namespace
) -> dict[str, list[Case]]:
    """Return images of the sets that constants may be chosen on, or else generated mosaics."""
    if not args.data:
        generate = partial(generate_equal_mean_sample, args.size, args.seed)
        return {"generated": create_cases(generate, args.count)[: args.limit]}
    datasets = select_datasets(parser, args, (*DEVELOPMENT_DATASETS, "kaust", *MOSAIC_DATASETS))
    return {name: select_evenly(cases, args.subset) for name, cases in datasets.items()}


def generate_equal_mean_sample(size: int, first_seed: int, index: int) -> Sample:
    """Return a mosaic of 4 to 6 textures of one mean colour, each in two regions."""
    seed, class_count = first_seed + index, 4 + index % 3
    textures = generate_textures(class_count, seed, size, equal_means=True)
    mosaic = generate_random_mosaic(class_count, seed, size, textures, 2 * class_count)
    return Sample(f"{seed:03}", mosaic.image, [mosaic.truth])


def score_config(sample: Sample, config: Config, mode: str = "unknown") -> float:
    """Return the ARI under `config`, with the number of classes "unknown" or "given"."""
    source = as_source(sample.image)
    n_classes = sample.class_count if mode == "given" else None
    labels = fit_predictor(source, n_classes=n_classes, config=config)(source.read())["labels"]
    return compute_ari(labels, sample.truth, sample.truth > 0)
