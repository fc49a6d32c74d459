"""The working images of a fit, with the filters and the grid that they share."""

from ..._core.arrays import Array
from .config import Config
from .features import get_log_features
from .filters import create_filters
from .intensity import ChannelTransform
from .working_image import BLOCK_SIZE, NATIVE_SCALE, Grid, WorkingImage


class TrainingSet:
    """Working images, whose features are computed once and shared by repeated fits."""

    def __init__(
        self, images: list[WorkingImage], transform: ChannelTransform, stride: int, config: Config
    ) -> None:
        self.images, self.transform, self.config = images, transform, config
        self.channel_count = images[0].values.shape[2]
        self.bank = [create_filters(window, self.channel_count) for window in config.windows]
        self.fine_grid = Grid(stride, NATIVE_SCALE, config.cell_size, BLOCK_SIZE, config.cell_size)

    def get_features(self, grid: Grid) -> list[Array]:
        """Return each image's log features on `grid`."""
        return [
            get_log_features(image, self.bank, grid, self.config.energy_floor)
            for image in self.images
        ]
