"""The papers' claims, the test of each, and the one rule that turns tests into a verdict."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

MIN_PASS_RATE, MAX_FAIL_RATE = 0.8, 0.2  # fractions of the seeds that pass
TIE_MARGIN, COMPARABLE_MARGIN = 0.02, 0.05  # differences in CO or ARI
MIN_OVERLAP = 0.75  # the Prague benchmark's threshold for a correct region
CHANCE_ARI = 0.1  # below this, a segmentation is too close to chance to support a claim
RULE = (
    "Each seed passes or fails the claim's test, under each condition listed. A claim is "
    f"**reproduced** if at least {MIN_PASS_RATE:.0%} of the seeds pass under every condition, "
    f"**not reproduced** if at most {MAX_FAIL_RATE:.0%} pass under every condition, and **partly** "
    "reproduced otherwise. A *vacuous* pass counts as a failure: two regions share a class only "
    "because the whole image is one class, regions that were never apart merge first, or the "
    f"paper's setting matches its rival while its own ARI is under {CHANCE_ARI}."
)
_COMPARISONS = {"≥": operator.ge, ">": operator.gt, "≤": operator.le, "=": operator.eq}


class Claim(NamedTuple):
    """A statement of a paper, and its test: `measurement` `comparison` `bound`."""

    text: str
    source: str
    measurement: str
    comparison: str
    bound: float

    def test(self, values: Any) -> Any:
        """Compare `values` with the bound, element by element."""
        return _COMPARISONS[self.comparison](values, self.bound)

    def check(self, measurements: pd.DataFrame) -> pd.Series:
        """Return whether each row passes the test, and is not vacuous."""
        return self.test(measurements["value"]) & ~measurements["is_vacuous"]


def judge_pass_rates(pass_rates: Sequence[float]) -> str:
    """Return the verdict, from the fraction of seeds that pass under each condition."""
    if min(pass_rates) >= MIN_PASS_RATE:
        return "reproduced"
    return "not reproduced" if max(pass_rates) <= MAX_FAIL_RATE else "partly"


def judge_claims(measurements: pd.DataFrame) -> dict[str, str]:
    """Return the verdict on each claim that has rows in `measurements`."""
    verdicts = {}
    for name, claim in CLAIMS.items():
        conditions = measurements[measurements["claim"] == name].groupby("condition")
        if pass_rates := [claim.check(rows).mean() for _, rows in conditions]:
            verdicts[name] = judge_pass_rates(pass_rates)
    return verdicts


# fmt: off
CLAIMS = {
    "five_regions": Claim(
        "The mosaic's five regions are found", "Fig. 3, §5",
        "The worst region's overlap with its class, outside the shadow", "≥", MIN_OVERLAP),
    "shadow": Claim(
        "The shadow is found", "Fig. 3",
        "Share of the shadow outside its quadrant's main class", ">", 0.5),
    "left_first": Claim(
        "The left quadrants merge first", "§5",
        "Rank of that merger among those of the regions and the shadow", "=", 1),
    "shadow_second": Claim(
        "The shadow merges next", "§5",
        "Rank of the shadow's merger with its quadrant", "=", 2),
    "intensity_only": Claim(
        "Intensity alone merges the upper quadrants", "§5",
        "Overlap of their class histograms", "≥", MIN_OVERLAP),
    "colour_only": Claim(
        "Colour alone merges the left quadrants", "§5",
        "Overlap of their class histograms", "≥", MIN_OVERLAP),
    "one_component": Claim(
        "d = 1 is best", "§3, §5",
        "CO minus that of the best d of 2, 4 and 8", "≥", -TIE_MARGIN),
    "smooth": Claim(
        "The first basis vector is much smoother than the others", "§5, Fig. 8",
        "Its squared differences between neighbours, over the least of vectors 2 to 4", "≤", 0.5),
    "energy": Claim(
        "The first basis vector holds most of the energy", "Fig. 8",
        "Its share of the windows' variance", ">", 0.5),
    "fifteen_clusters": Claim(
        "k = 15 is a good choice", "§3",
        "CO minus that of the best other k from 6 to 50", "≥", -COMPARABLE_MARGIN),
    "samplings": Claim(
        "Random, overlapping and abutting windows agree", "§3, Fig. 3",
        "Highest minus lowest CO of the three", "≤", COMPARABLE_MARGIN),
    "local": Claim(
        "Smaller windows give more local regions", "Fig. 6",
        "Connected regions with 7×7 windows, over those with 13×13", ">", 1),
    "incremental": Claim(
        "Incremental QPCA approximates the batch result", "§3, §4",
        "Degrees between their first vectors, at rank 4", "≤", 5),
    "fourier": Claim(
        "Fourier filtering is faster for large windows", "§5",
        "Whether it takes less time than direct filtering, for 63×63 windows (1 is yes)", "=", 1),
    "hoang": Claim(
        "Accuracy is comparable to Hoang's", "§6",
        "CO minus that of `hoang`", "≥", -COMPARABLE_MARGIN),
    "panjwani-healey": Claim(
        "Accuracy is comparable to the Markov field's", "Fig. 4 (implied)",
        "CO minus that of `panjwani-healey`", "≥", -COMPARABLE_MARGIN),
    "photographs": Claim(
        "Photographs are segmented as well as by those two methods", "Figs. 4 and 5, §6",
        "ARI minus that of the better of them, classes unknown", "≥", -COMPARABLE_MARGIN),
    "real_pca": Claim(
        "QPCA features beat real PCA", "§1, §6",
        "CO minus that with four real components of stacked RGB", ">", TIE_MARGIN),
    "window_mean": Claim(
        "QPCA features beat the window's mean colour", "§1, §6",
        "CO minus that with each window's mean colour", ">", TIE_MARGIN),
    "granite": Claim(
        "Granite tiles alike in colour, coarseness or both are separated",
        "Schettini and Pessina, results",
        "CO more than 24 pixels from a boundary", "≥", 0.9),
    "boundary_errors": Claim(
        "Errors on granite lie mainly at boundaries", "Schettini and Pessina, results",
        "Share of the errors within 24 pixels of one (a third of the image)", ">", 0.5),
}
# fmt: on

# For each claim that is partly reproduced, when it holds: a reading of verdict.csv.
CONDITIONS = {
    "five_regions": "It holds if the left quadrants differ in mean colour; a difference of "
    "orientation alone is not seen.",
    "left_first": "It holds for a minority of seeds, and only with the offset; with equal means "
    "those quadrants are never apart.",
    "shadow_second": "It holds with equal means; with the offset, the shadow usually merges before "
    "the left quadrants.",
    "intensity_only": "It holds for every seed, but for most only because all regions merge into "
    "one class.",
    "one_component": "It holds where regions differ in mean colour, in that a larger d is no "
    "better; with equal means, every d is at chance.",
    "smooth": "It holds where regions differ in mean colour, so that the first vector is a box "
    "filter.",
    "energy": "It holds where regions differ in mean colour, as in photographs.",
    "fifteen_clusters": "It holds on real images, and on coloured mosaics if merging stops at "
    "the threshold; with their number of classes given, a smaller k is better.",
    "samplings": "It holds if merging stops at the threshold, and less often with the number of "
    "classes given.",
    "incremental": "It holds if the first eigenvalue is well above the next, as it is where "
    "regions differ in mean colour.",
    "hoang": "It holds on most mosaics whose regions differ in mean colour, and on none whose "
    "regions do not.",
    "panjwani-healey": "It holds on mosaics whose regions differ in mean colour, except at 192² "
    "with the number of classes given.",
    "real_pca": "It holds for most seeds where regions differ in mean colour, by a margin that "
    "the window's mean colour also has.",
    "granite": "It holds for tiles that differ in colour, at times for tiles alike in both, and "
    "not for tiles that differ only in grain size.",
    "boundary_errors": "It holds where the tiles are separated at all, so not for tiles that "
    "differ only in grain size.",
}
