"""The tuned constants of the multiscale method. One setting serves all images."""

from dataclasses import dataclass, replace
from typing import NamedTuple


class MergeRule(NamedTuple):
    """The weights of the terms of a merge's log cost, beside the log size of the pair."""

    separation: float  # log log(1 + Eq. 10)
    textons: float  # log Bhattacharyya distance of the texton histograms
    colours: float  # the same for the colour histograms
    sharpness: float  # log pixel difference at the common border, over that beside it
    abruptness: float  # log feature difference across it, over that between the means
    length: float  # its log length
    brightness: float  # log difference of the mean brightness
    contrast: float  # the two regions' log energy, relative to the image's
    cannot_link: float  # the fraction of the area that an image's own partition kept apart

    @property
    def compact(self) -> MergeRule:
        """The rule that prefers adjacent regions."""
        return self._replace(contrast=0.0)

    @property
    def dispersed(self) -> MergeRule:
        """The rule that prefers similar regions, wherever they are."""
        return self._replace(length=0.0, brightness=0.0)

    @property
    def between_images(self) -> MergeRule:
        """The rule that compares textures alone, as the lighting may differ."""
        return self.dispersed._replace(colours=0.0, contrast=0.0)


@dataclass(frozen=True)
class Config:
    """Intensities are relative to the image's robust range, and lengths are in working pixels."""

    # Working image
    working_side: int = 512  # to which a large image is reduced, if it loses no detail
    min_detail_ratio: float = 0.58  # of the differences at a lag and at twice it: there is detail
    max_detail_ratio: float = 0.8  # of those at a lag and at longer ones: it would average away
    outlier_fraction: float = 0.01  # of the values, at each end of a range
    sample_count: int = 1000  # from which a statistic is estimated

    # Features
    windows: tuple[int, ...] = (5, 0, 3)  # of the filters of each pyramid level, or 0 for none
    cell_size: int = 4
    pixel_noise: float = 0.003  # the smallest deviation of patches, edges and filter responses
    sigma: float = 1.2  # of a cell's neighbourhood, in cells
    min_feature_spread: float = 0.1  # a smaller standard deviation is an artefact
    shrinkage: float = 0.015  # of covariances, and of the kernel classifier
    colour_weight: float = 3.0  # of a colour feature, against one energy
    component_count: int = 16  # of the slow features, and of the principal ones
    codebook_size: int = 32

    # Over-segmentation, in coarse cells
    lag: int = 4  # at which two cells mostly lie in one region
    inlier_fraction: float = 0.9  # of the pairs at `lag`, taken to lie in one region
    plain_weight: float = 7.0  # of the principal components, beside whitened features
    noiseless_damping: float = 2.0  # of the slow features of a noiseless pattern
    region_count: int = 56  # at the working side

    # Merging
    merge_rule: MergeRule = MergeRule(
        separation=3.2,
        textons=0.5,
        colours=0.35,
        sharpness=1.3,
        abruptness=0.75,
        length=-0.65,
        brightness=-0.6,
        contrast=0.5,
        cannot_link=2.2,
    )

    # Stopping: each bias is added to the log costs, and merging stops above 0
    compact_bias: float = -0.18
    dispersed_bias: float = 0.58
    link_bias: float = -1.5
    grey_bias: float = 0.9
    max_cost_weight: float = 0.64  # of the highest log cost, in the dispersed tree's threshold
    min_split_cost: float = -2.5  # below it: one texture, perhaps with small inclusions
    sharpness_weight: float = 0.61  # of the classes' borders, in the compactness
    uniformity_weight: float = 0.126  # of the median log cost, in the compactness
    min_compactness: float = 1.106  # of the compact rule's classes, for them to stand
    max_cluster_spread: float = 0.7  # of colour phases, relative to a uniform distribution's
    min_marker_variance: float = 0.42  # the fraction that marked classes explain, if compact

    # Classifiers
    prototype_depth: int = 4  # principal axes along which the compact model halves a class
    prior_weight: float = 0.1  # of the log class areas, in the kernel classifier's costs
    correction_radius: float = 0.6  # relative to the distance between adjacent cells

    # Decoder: see `DecoderParameters`
    cell_penalty: float = 6.0
    min_component_cells: float = 4
    class_cost_weight: float = 7.0
    degrees_of_freedom: float = 5.0
    block_penalty: float = 70.0

    # Probabilities, anomalies and calibration
    temperature: float = 0.35  # the cost that makes a class e times less probable
    anomaly_margin: float = 1.5  # times the training cells' high distance, for a score of 1
    calibration_gain: float = 1.03  # by which a gain and shift must improve the fit

    # Not a constant: the stages that the ablation leaves out
    disabled_stages: frozenset[str] = frozenset()

    @property
    def small_side(self) -> float:
        """The side from which coarse cells have twice `cell_size`: half the working area."""
        return float(self.working_side / 2**0.5)

    @property
    def max_channels(self) -> int:
        """The principal components that are kept of an image that is neither grey nor RGB."""
        return self.component_count // 2

    @property
    def energy_floor(self) -> float:
        """The filter response that noise rarely exceeds."""
        return 4 * self.pixel_noise


def adapt_config(config: Config, factor: float, band_count: int) -> Config:
    """Return the constants for `band_count` bands, at `factor` input pixels per working pixel."""
    factor = min(factor, 1)
    # Interpolation lowers the rank of the features, as a noiseless pattern does.
    config = replace(config, noiseless_damping=config.noiseless_damping * factor**2)
    if band_count not in (1, 3):  # the first channel is then the strongest contrast, not brightness
        config = replace(config, merge_rule=config.merge_rule._replace(brightness=0.0))
    if band_count <= config.max_channels:
        return config
    # With many bands one pixel tells its class, so enlarging must not widen the context.
    lengths = "sigma", "cell_penalty", "min_component_cells"
    return replace(
        config,
        **{name: getattr(config, name) * factor for name in lengths},
        colour_weight=config.colour_weight / factor,
        region_count=round(config.region_count / factor),
        class_cost_weight=config.class_cost_weight / factor**2,
    )


DEFAULTS = Config()
