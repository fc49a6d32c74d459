"""The constants of the fit to markers. One setting serves all images."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MarkerConfig:
    """Lengths are in working pixels. A class's score is 1 at its markers, and 0 at the others."""

    # Samples
    sample_count: int = 300  # of each kind
    marker_count_range: tuple[int, int] = (1500, 3000)  # over which samples and landmarks double
    uniform_weight: float = 0.5  # in the pixel regression, beside 1 for the markers

    # Negative samples beside the markers of thin classes
    neighbour_distances: tuple[float, float] = (3, 16)
    surroundings_distance: float = 24  # at which the class around a marker is estimated
    thinness_range: tuple[float, float] = (0.3, 0.8)  # over which their weight rises from 0 to 1
    min_neighbour_contrast: float = 0.6  # relative to the class's contrast with its surroundings
    cell_neighbour_weight: float = 0.5  # a cell may contain both a marker and its neighbour

    # Cell features
    sample_step: int = 2  # pixels between filter responses; with 4, a flipped copy differs more
    component_count: int = 16
    cell_colour_weight: float = 2.0  # of a colour, against one energy
    min_feature_spread: float = 0.1  # a smaller standard deviation is an artefact
    cell_sigma: float = 1.0  # in cells
    pooling_length: float = 5.0  # in cells
    max_direction_error: float = 0.6  # relative to the left-out error without direction

    # Pixel features
    derivative_sigmas: tuple[float, ...] = (1, 3, 9)
    colour_sigma: float = 0.7
    pixel_colour_weights: tuple[float, float] = (0.25, 1.5)  # beside 1 for the derivatives
    colour_error_range: tuple[float, float] = (0, 0.035)  # over which that weight falls
    noise: float = 0.003  # relative to the intensity range

    # Regressions
    cell_landmark_count: int = 96
    pixel_landmark_count: int = 24  # alone; beside the cell regression, half of its count
    shrinkage: float = 0.0005  # relative to the total weight of one class
    min_locality: float = 0.3  # below it, the pixel regression is omitted
    pixel_weight: float = 0.7  # beside the cell regression, at full locality
    wide_class_merging: float = 0.5  # reduces that weight in the choice among wide classes
    max_pixel_error: float = 0.1  # left-out error below which the cell regression is omitted
    prior_weight: float = 0.08  # of the log class fractions
    min_prior: float = 0.03  # is added to each fraction

    # Decoder. A pair has the values at pixel weights of 0 and 1.
    penalties: tuple[float, float] = (10, 3)  # of a label change, in units of the scores
    patch_weights: tuple[float, float] = (0.15, 0.1)  # scores per nat
    degrees_of_freedom: float = 5.0  # of the patch models
    search_radius: int = 3  # cells; it lets patches open the gap between two objects
    edge_radius: int = 7  # in blocks
    compactness_range: tuple[float, float] = (0.7, 0.8)  # of the persistence
    max_compact_error: float = 0.5  # with a higher left-out error, smoothing would erase markers
    cell_penalty: float = 4.0  # at full compactness
    min_component_cells: float = 0.5  # on pixels, a smaller component needs a wide margin
    path_decay: float = 0.9  # for each block; 0.001 of a cost remains after a halo of 64 blocks

    # Probabilities
    temperatures: tuple[float, float] = (0.17, 0.3)  # at left-out error rates of 0 and 1
    label_bonus: float = 0.2  # at full compactness

    # Masks
    min_mask_coverage: float = 0.25  # markers that cover this fraction also set the class areas
    area_tolerance: float = 0.03


MARKER_DEFAULTS = MarkerConfig()
