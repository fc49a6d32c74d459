"""One image of `qtexture segment`: its description, and the result that is reported for it."""

import argparse
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..io.metadata import SpatialMetadata
from ..io.raster import Raster
from ..io.units import METRES_PER_UNIT
from ..io.writing import write_array
from .classes import Legend, get_class_options
from .inputs import Input
from .outputs import OutputPaths

if TYPE_CHECKING:
    from pathlib import Path

    from pandas import DataFrame

    from .._core.arrays import Array
    from .._core.preprocessing import MaskedImage
    from ..measure import TableAccumulator
    from ..model import Model


@dataclass
class JobResult:
    """What the main process reports about a job."""

    table: DataFrame | None = None
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    is_deferred: bool = False  # the image is too large for one worker, so the main process runs it


@dataclass(frozen=True)
class Job:
    """One image, with what is required to label it and write its results. It is picklable."""

    input: Input
    outputs: OutputPaths
    args: argparse.Namespace
    legend: Legend
    markers: Any = None  # a sparse array
    model: Model | None = None

    @property
    def map_kinds(self) -> list[Any]:
        """The per-pixel maps that are requested from the predictor."""
        return [kind for kind in ("labels", "probabilities", "anomaly") if kind in self.outputs]

    def get_metadata(self, raster: Raster) -> SpatialMetadata:
        """Return the image's metadata, with `--pixel-size` applied."""
        return raster.metadata.calibrate(self.args.pixel_size)

    def create_predictor(self, image: Raster | MaskedImage) -> Any:
        """Return the predictor for `image`, of the job's model or of one fitted on `image`."""
        from ..model import fit

        markers = None if self.markers is None else [self.markers]
        model = self.model or fit([image], markers=markers, **get_class_options(self.args))
        return model.create_predictor(image)

    def write_overlay(
        self, path: Path, image: MaskedImage, labels: Array, metadata: SpatialMetadata
    ) -> None:
        """Render and write the overlay."""
        from ..visualization import DEFAULT_OPACITY, overlay

        rendered = overlay(
            image,
            labels,
            0 if self.args.outlines else DEFAULT_OPACITY,
            class_names=self.legend.names or None,
            class_colors=self.legend.colors,
        )
        write_array(path, "overlay", rendered, metadata)

    def create_table(self, accumulator: TableAccumulator, raster: Raster) -> DataFrame:
        """Return the image's rows of `--table`."""
        table = accumulator.create_table(self.legend.names, self.legend.classes)
        band_columns = {
            f"mean_band_{position}": f"mean_band_{band + 1}"
            for position, band in enumerate(raster.bands, 1)
        }
        table = table.rename(columns=band_columns)
        table = table.loc[:, ~table.columns.duplicated()].copy()  # --bands may repeat a band
        table.insert(0, "file", str(self.input.image))
        if unit := self.get_metadata(raster).length_unit:
            position = table.columns.get_loc("area_m2") + 1
            table.insert(position, "physical_area", table["area_m2"] / METRES_PER_UNIT[unit] ** 2)
            table.insert(position + 1, "area_unit", f"{unit}²")
        return table
