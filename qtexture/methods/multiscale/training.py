"""The training images, and the stages that depend on neither the markers nor the class count."""

from ..._core.arrays import Array
from ..._core.threads import run_tasks
from .borders import measure_borders
from .config import Config
from .decoding import create_decoder, get_block_penalties
from .embedding import fit_principal_axes
from .features import find_textured_cells, get_cell_statistics, get_log_features
from .filters import create_filters
from .intensity import ChannelTransform
from .oversegmentation import cluster_cells, oversegment
from .partition import Regions
from .regions import UNIT_SIDE, compute_region_statistics, quantize_images
from .slow_features import Cells, FeatureMaps, compute_feature_maps
from .working_image import BLOCK_SIZE, NATIVE_SCALE, Grid, Memo, WorkingImage

MAX_REGION_COUNT = 1200  # of one image, or of all the images that are linked: time is quadratic


class TrainingSet:
    """Working images with lazily computed features, which repeated fits share.

    The fine grid serves a fit to markers, and the coarse grid all else. They are the same for
    small images.
    """

    def __init__(
        self,
        images: list[WorkingImage],
        transform: ChannelTransform,
        stride: int,
        seed: int,
        config: Config,
        groups: list[int] | None = None,
    ) -> None:
        self.images, self.transform, self.seed, self.config = images, transform, seed, config
        self.groups = groups or list(range(len(images)))  # parts of one image share a number
        self.channel_count = images[0].values.shape[2]
        self.bank = [create_filters(window, self.channel_count) for window in config.windows]
        is_small = max(image.values[..., 0].size for image in images) < config.small_side**2
        self.fine_grid = Grid(stride, NATIVE_SCALE, config.cell_size, BLOCK_SIZE, config.cell_size)
        self.coarse_grid = self.fine_grid._replace(cell_size=config.cell_size * (2 - is_small))
        self.memoize = Memo()

    def get_cells(
        self, grid: Grid, indices: list[int] | None = None
    ) -> tuple[list[Array], list[Array], int]:
        """Return the statistics and weights on `grid` of the images, and the channel count."""
        indices = indices or list(range(len(self.images)))
        return (
            [get_cell_statistics(self.images[index], self.bank, grid) for index in indices],
            [self.images[index].get_cell_weights(grid.cell_size) for index in indices],
            self.channel_count,
        )

    def get_features(self, grid: Grid) -> list[Array]:
        """Return each image's log features on `grid`."""
        return [
            get_log_features(image, self.bank, grid, self.config.energy_floor)
            for image in self.images
        ]

    def get_principal_axes(self, grid: Grid) -> Array:
        """Return the principal axes of the log features on `grid`."""
        return self.memoize(
            ("axes", grid),
            lambda: fit_principal_axes(
                self.get_features(grid), *self.get_cells(grid)[1:], self.config
            ),
        )

    def compute_feature_maps(self, indices: list[int]) -> list[FeatureMaps]:
        """Return the feature maps of the images `indices`, on slow axes that they share."""
        grid = self.coarse_grid
        features, images = self.get_features(grid), []
        for index, statistics, weights in zip(
            indices, *self.get_cells(grid, indices)[:2], strict=True
        ):
            is_textured = find_textured_cells(statistics, self.bank, self.config.pixel_noise)
            images.append(Cells(statistics, features[index], weights, is_textured))
        axes = self.get_principal_axes(grid)
        return compute_feature_maps(images, axes, self.channel_count, self.config)

    def get_feature_maps(self, index: int) -> FeatureMaps:
        """Return the feature maps of image `index`, on slow axes of its own."""
        return self.memoize(("maps", index), lambda: self.compute_feature_maps([index])[0])

    def get_regions(self, index: int, min_count: int = 1, detail: float = 1) -> Regions:
        """Return the over-segmentation of image `index`, with at least `min_count` regions."""
        image, grid, config = self.images[index], self.coarse_grid, self.config
        weights = image.get_cell_weights(grid.cell_size)
        side = float(weights.sum()) ** 0.5 * grid.cell_size / config.working_side
        # The number grows with the side of a large image, and falls more slowly in a small one.
        usual_count = config.region_count * max(side, side**0.5) * min(max(detail, 1), 9) ** 0.5
        count = int(min(max(usual_count, 2 * min_count, 8), MAX_REGION_COUNT, weights.size))

        def compute() -> Regions:
            maps = self.get_feature_maps(index)
            seeds, codes, _ = run_tasks(
                maps.energies.size,
                lambda: cluster_cells(maps, count, config),
                lambda: quantize_images([image], [maps], config),
                lambda: get_block_penalties(image, grid, create_decoder(config)),
            )
            labels = oversegment(image, grid, maps, seeds, min_count, config)
            statistics, borders = run_tasks(
                labels.size,
                lambda: compute_region_statistics([maps], codes, [labels], config),
                lambda: measure_borders(image.values, maps.slow_features, weights, labels),
            )
            borders /= UNIT_SIDE
            return Regions(labels, statistics._replace(borders=borders), self.channel_count)

        return self.memoize(("regions", index, count, min_count), compute)
