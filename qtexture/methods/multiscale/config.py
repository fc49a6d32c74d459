"""The constants of the working image and of the fit without markers. One setting serves all images.

The fit to markers has its own in `supervised.config`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple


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
    """Intensities are relative to the image's robust range, and lengths are in working pixels.

    D(lag) is the mean absolute difference of pixels that are `lag` apart.
    """

    # Working image
    outlier_fraction: float = 0.01  # of the values, at each end of a range
    max_channels: int = 8  # principal components of an image that is neither grey nor RGB
    working_side: int = 512  # to which a large image is reduced, if it loses no detail
    min_working_side: int = 112  # to which a small image is enlarged
    min_spectral_side: int = 320  # the same for more than `max_channels` bands
    min_detail_ratio: float = 0.58  # of D(lag) / D(2 lag), above which the factor is halved
    max_detail_ratio: float = 0.8  # of D(lag) / D(longer lag), above which halving continues
    min_probe_contrast: float = 0.25  # relative to the most varied probes; less is blank
    native_window_count: int = 4  # of `working_side`, whose sharp classes prevent a reduction
    sample_count: int = 1000  # from which a statistic is estimated
    scored_sample_count: int = 8000  # pixels that are clustered and scored; at most one a cell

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

    # Distinct colours
    min_separation: float = 4.5  # between two colours, in deviations
    clear_separation: float = 5.5  # from which they outrank any texture that they form
    min_colour_fraction: float = 0.5  # of a variance of colour, to explain it
    min_clear_score: float = 2.5  # of regions that outrank a rare colour
    max_flat_variance: float = 2  # within a flat window, relative to the median of all windows
    extreme_block_count: int = 50  # that are sampled besides, for rare colours
    extreme_weight: float = 0.1  # of their pixels, in the colour of a mode
    mode_sample_count: int = 1500
    min_mode_samples: int = 4

    # Clusters of pixels and of cells
    appearance_sigma: float = 10  # over which the cells are smoothed
    cluster_count: int = 2  # times √detail
    spectral_cluster_count: int = 5  # with more than `max_channels` bands, which tell many apart
    kmeans_restarts: int = 3
    min_mode_distance: float = 3.7  # deviations; the halves of a uniform cluster are 3.5 apart
    tail_fraction: float = 0.05  # of the samples, from which a further class is otherwise seeded
    max_colour_count: int = 40  # classes of pixels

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
    max_merge_cost: float = 8.5  # plus `relative_merge_cost` times the highest one
    relative_merge_cost: float = 0.3

    # Scores
    scored_feature_count: int = 4  # slowest features, so that one strong contrast does not suffice
    slow_weight: float = 0.5  # of each, beside 1 for the colour and for the appearance
    appearance_noise: float = 0.12  # a smaller deviation of the appearance is one texture
    class_cost: float = 1.5  # times log(class count / 2), where borders are not sharp
    min_sharpness: float = 0.4  # of a sharp border
    min_distinct_score: float = 1.2  # of modes and regions; halving one mode scores about 1

    # Classifiers and their decoders: see `DecoderParameters`
    border_weight: float = 0.08  # of a cell at a border, in the statistics of its region or class
    min_feature_spread: float = 0.15  # a smaller standard deviation is an artefact
    shrinkage: float = 0.015  # of covariances
    patch_side: int = 2
    grey_patch_side: int = 4  # larger, as small grey patches discriminate poorly
    class_patch_count: int = 500
    region_patch_count: int = 120
    region_penalty: float = 6  # of a change of region between cells, in the over-segmentation
    cell_penalty: float = 12
    path_decay: float = 0.95  # per pixel, so that tiles equal the whole image
    min_component_cells: float = 4
    degrees_of_freedom: float = 5
    search_distance: float = 8  # by which a border may move
    edge_radius: int = 7
    block_penalty: float = 70
    pixel_penalty: float = 20
    temperature: float = 0.35  # the cost of a cell that makes a class e times less probable
    pixel_temperature: float = 3  # the same for a pixel


def adapt_config(config: Config, band_count: int, has_varied_exposure: bool = False) -> Config:
    """Return the constants for images of `band_count` bands. Only RGB has channels of chroma."""
    is_spectral = band_count > config.max_channels
    return replace(
        config,
        cluster_count=config.spectral_cluster_count if is_spectral else config.cluster_count,
        class_cost=0 if is_spectral else config.class_cost,
        chroma_weight=config.chroma_weight if band_count == 3 else 1,
        exposure_variance=config.exposure_variance if has_varied_exposure else 0,
    )


DEFAULTS = Config()
