"""The constants of the fit to markers. One setting serves all images."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MarkerConfig:
    """Lengths are in working pixels. A class's score is 1 at its markers, and 0 at the others."""

    # Samples. Their counts double from one image to four or more.
    marked_sample_count: int = 600
    uniform_sample_count: int = 600
    uniform_weight: float = 0.3  # in the pixel regression, beside 1 for the markers
    fold_count: int = 4

    # Negative samples beside the markers of thin classes
    neighbour_distances: tuple[float, float] = (3, 16)
    surroundings_distance: float = 24  # at which the class around a marker is estimated
    thinness_range: tuple[float, float] = (0.3, 0.8)  # over which their weight rises from 0 to 1
    min_neighbour_contrast: float = 0.6  # relative to the class's contrast with its surroundings
    cell_neighbour_weight: float = 0.5  # a cell may hold both a marker and its neighbour

    # Cell features
    component_count: int = 16
    cell_colour_weight: float = 2.0  # of a colour, against one energy
    min_feature_spread: float = 0.1  # a smaller standard deviation is an artefact
    cell_sigma: float = 1.2  # in cells
    pooling_length: float = 5.0  # in cells
    max_direction_error: float = 0.6  # relative to the left-out error without direction

    # Pixel features
    derivative_sigmas: tuple[float, ...] = (1, 3, 9)
    colour_sigma: float = 0.7
    pixel_colour_weights: tuple[float, float] = (0.25, 1.5)  # beside 1 for the derivatives
    colour_error_range: tuple[float, float] = (0.02, 0.08)  # over which that weight falls
    noise: float = 0.003  # relative to the intensity range

    # Regressions
    cell_landmark_range: tuple[int, int] = (64, 192)  # the pixel regression has half as many
    markers_per_landmark: int = 16
    shrinkage: float = 0.002  # relative to the total weight of one class
    min_pixel_weight: float = 0.2  # below it, the pixel regression is omitted
    max_wide_pixel_weight: float = 0.3  # the limit unless thinness or colour raises it
    max_pixel_class_count: int = 16  # costs on pixels take memory for each class
    prior_weight: float = 0.08  # of the log class fractions
    min_prior: float = 0.05  # is added to each fraction

    # Decoder. A pair has the values at mean pixel weights of 0 and 1.
    penalties: tuple[float, float] = (10, 3)  # of a label change, in units of the scores
    patch_weights: tuple[float, float] = (0.15, 0.05)  # scores per nat
    degrees_of_freedom: float = 5.0  # of the patch models
    edge_radius: int = 7  # in blocks
    compactness_range: tuple[float, float] = (0.7, 0.8)  # of the persistence
    cell_penalty: float = 4.0  # at full compactness
    min_component_cells: float = 0.5  # on pixels, a smaller component needs a wide margin
    path_decay: float = 0.95  # for each pixel; 0.95 ** 128 is 0.001 at a tile's halo

    # Probabilities
    temperatures: tuple[float, float] = (0.17, 0.3)  # at left-out error rates of 0 and 1
    label_bonus: float = 0.2  # at full compactness

    # Masks
    min_mask_coverage: float = 0.25  # markers that cover this fraction also tell the class areas
    area_tolerance: float = 0.03


MARKER_DEFAULTS = MarkerConfig()
