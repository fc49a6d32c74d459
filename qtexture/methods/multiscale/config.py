"""The constants of the working image and of the fit without markers. One setting serves all images.

The fit to markers has its own in `supervised.config`.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple


class MergeRule(NamedTuple):
    """The weights and floors of the terms of a merge's log cost."""

    separation: float = 5  # log log(1 + Eq. 10)
    appearance: float = 0.2  # log squared distance of the mean colours and contrasts
    sharpness: float = 2  # log pixel difference at the common border, over that beside it
    abruptness: float = 0.8  # log feature difference across it, over that between the means
    length: float = 0.5  # its log length, which lowers the cost
    min_length: float = 2  # cells, added to that length
    min_appearance: float = 0.3  # added in quadrature to the distance in appearance
    prior_cells: float = 10  # of unit covariance, added to each region


@dataclass(frozen=True)
class Config:
    """Intensities are relative to the image's robust range, and lengths are in working pixels."""

    # Working image
    outlier_fraction: float = 0.01  # of the values, at each end of a range
    max_channels: int = 8  # principal components of an image that is neither grey nor RGB
    working_side: int = 512  # to which a large image is reduced, if it loses no detail
    min_working_side: int = 112  # to which a small image is enlarged
    min_spectral_side: int = 320  # the same for more than `max_channels` bands
    min_detail_ratio: float = 0.58  # of the differences at a lag and at twice it: there is detail
    max_detail_ratio: float = 0.8  # of those at a lag and at longer ones: it would average away
    min_probe_contrast: float = 0.25  # relative to the most varied probes; less is blank
    native_window_count: int = 4  # of `working_side`, whose clear classes prevent a reduction
    sample_count: int = 1000  # from which a statistic is estimated
    cluster_sample_count: int = 8000  # the same for clusters; at most one for each cell

    # Features
    windows: tuple[int, ...] = (5, 0, 3)  # of the filters of each pyramid level, or 0 for none
    cell_size: int = 4  # doubled in an image of at least `coarse_side` squared
    coarse_side: int = 360
    pixel_noise: float = 0.003  # the smallest deviation of a colour
    energy_floor: float = 0.012  # the filter response that noise rarely exceeds
    chroma_weight: float = 5  # in a colour difference, against brightness
    contrast_weight: float = 1.3  # of the mean log energy, against brightness

    # Margin
    max_margin_noise: float = 0.03  # the deviation along a plain side
    margin_tolerance: float = 3  # such deviations, within which a block has the margin's colour
    max_margin_overlap: float = 0.05  # the fraction of the content that may have that colour

    # Flat levels, in deviations of the pixel noise
    noise_quantile: float = 0.15  # of the variances within cells, taken as that of the noise
    max_flat_variance: float = 4  # within a cell that belongs to one level
    max_block_variance: float = 0.35  # of the variance within those cells; white noise gives 0.2
    level_radius: float = 3  # around a level, in which its cells lie
    max_level_spread: float = 0.7  # of those cells; white noise gives 0.3
    min_level_fraction: float = 0.002  # of the flat cells
    outlier_radius: float = 4  # beyond which a block belongs to no level
    max_outlier_fraction: float = 0.5
    max_outlier_interior: float = 0.6  # the fraction of outliers amid others, for thin objects
    max_level_residual: float = 0.1  # of the variance of blocks, that flat cells may add to noise
    min_outlier_count: int = 4  # blocks, for a class of their own

    # Clusters of pixels and of cells
    appearance_sigma: float = 10  # over which the cells are smoothed
    kmeans_restarts: int = 3
    max_unexplained: float = 0.5  # the fraction of the variance at which splitting stops
    min_split_score: float = 1.5  # below it a cluster has one mode; a uniform one scores 1.4
    tail_fraction: float = 0.05  # of the samples, from which a further class is then seeded
    max_colour_count: int = 32  # classes of pixels

    # Regions, in cells
    sigma: float = 1.2  # over which the energies are averaged
    frame_width: int = 2  # outermost cells, whose features depend on the padding
    lag: int = 4  # at which two cells mostly lie in one region
    inlier_fraction: float = 0.9  # of the pairs at `lag`, taken to lie in one region
    exposure_variance: float = 100  # added within regions, between images that are normalized
    slow_feature_count: int = 16
    region_count: int = 56  # at `working_side`
    max_region_count: int = 1200  # of all images together: the time is quadratic
    appearance_weight: float = 4  # in Ward's clustering, beside the slow features
    position_weight: float = 0.2  # the same, so that no region follows the phase of a pattern
    min_pixel_difference: float = 0.015  # added to each, in the sharpness of a border
    sharpness_offset: float = 0.5  # about the log ratio that a border without an edge has
    min_area_side: int = 256  # areas in a smaller image are scaled up to this size
    merge_rule: MergeRule = MergeRule()
    max_merge_cost: float = 8.3  # plus `relative_merge_cost` times the highest one
    relative_merge_cost: float = 0.3

    # Scores
    min_scored_fraction: float = 0.2  # a rarer cluster of pixels scores as if it had this area
    pixel_bias: float = -0.2
    scored_feature_count: int = 4  # slowest features, so that one strong contrast does not suffice
    min_class_fraction: float = 0.02  # of the weight, for a class to add such a feature
    prior_length: float = 10  # cells of border without sharpness, which discount a short border
    sharpness_gain: float = 2
    region_bias: float = -0.8
    min_region_fraction: float = 0.1  # as `min_scored_fraction`, for the regions
    max_small_region_score: float = 1.3  # the limit of that gain; clusters of one mode score 1
    clear_score: float = 2  # from which classes are clearly distinct
    min_spread: float = 0.12  # of the smoothed appearance; less is one texture
    min_region_score: float = 1  # of the regions of such a uniform appearance
    max_particle_spread: float = 0.25  # that particles on one texture can cause
    clear_particle_contrast: float = 6  # deviations, from which they outrank every partition

    # Classifiers and their decoders: see `DecoderParameters`
    border_weight: float = 0.08  # of a cell at a border, in the statistics of its region or class
    min_feature_spread: float = 0.15  # a smaller standard deviation is an artefact
    shrinkage: float = 0.015  # of covariances
    patch_side: int = 2
    grey_patch_side: int = 4  # larger, as small patches of one channel tell too little
    class_patch_count: int = 500
    region_patch_count: int = 120
    region_penalty: float = 6  # of a change of region between cells, in the over-segmentation
    cell_penalty: float = 12
    path_decay: float = 0.95  # per pixel, so that tiles equal the whole image
    min_component_cells: float = 4
    degrees_of_freedom: float = 5
    search_radius: int = 1
    edge_radius: int = 7
    block_penalty: float = 70
    pixel_penalty: float = 20
    level_gain: float = 2  # of the distances from flat levels, whose noise needs less smoothing
    temperature: float = 0.35  # the cost of a cell that makes a class e times less probable
    pixel_temperature: float = 3  # the same for a pixel


# With more than `max_channels` bands, one pixel's spectrum tells its class, one of many.
SPECTRAL_CONSTANTS: dict[str, Any] = {
    "pixel_bias": 0.7,
    "max_unexplained": 0.05,
    "min_split_score": 0,
}


def adapt_config(config: Config, band_count: int, has_varied_exposure: bool = False) -> Config:
    """Return the constants for images of `band_count` bands. Only RGB has channels of chroma."""
    if band_count > config.max_channels:
        config = replace(config, **SPECTRAL_CONSTANTS)
    return replace(
        config,
        chroma_weight=config.chroma_weight if band_count == 3 else 1,
        exposure_variance=config.exposure_variance if has_varied_exposure else 0,
    )


DEFAULTS = Config()
