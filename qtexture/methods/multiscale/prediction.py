"""A fitted model, and the predictor that applies it to the tiles of one image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.preprocessing import MaskedImage
from ..._core.threads import limit_blas_threads
from ...tiling.sources import ImageSource, get_metadata
from . import adaptation, class_model
from .config import DEFAULTS
from .intensity import ChannelTransform, fit_channel_transform
from .overrides import LabelOverrides
from .training_data import read_sample
from .working_image import WorkingImage, create_working_image

HALO_PERIODS = 16  # beyond this distance, the image has no influence on a label


class FittedModel(NamedTuple):
    """Everything that decides a label. A model file stores it."""

    classes: class_model.ClassModel
    transform: ChannelTransform
    numbers: Array  # (K,): the class number of each class index
    profile: adaptation.ImageProfile
    normalize: bool
    overrides: LabelOverrides


class KnownImage(NamedTuple):
    """A training image, with the results of the fit that its prediction would repeat."""

    pixels: MaskedImage
    working_image: WorkingImage
    decoding: class_model.Decoding
    digests: Array | None = None  # of `overrides.compute_digests`

    def is_equal(self, tile: MaskedImage) -> bool:
        """Return whether `tile` has the values and the mask of this image."""
        is_same_mask = np.array_equal(tile.valid_mask, self.pixels.valid_mask)  # type: ignore[arg-type]
        has_nan = tile.valid_mask is not None
        return is_same_mask and np.array_equal(tile.values, self.pixels.values, has_nan)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model in the terms of one image. It implements `tiling.tiles.Predictor`."""

    model: FittedModel
    notes: tuple[str, ...] = ()  # the conversions that the image needs
    known_image: KnownImage | None = None

    @property
    def alignment(self) -> int:
        """Tiles must start at multiples of this number of pixels."""
        return self.model.classes.grid.stride

    @property
    def halo(self) -> int:
        """The context that a tile needs on each side, in pixels."""
        return HALO_PERIODS * self.alignment

    @property
    def classes_(self) -> Array:
        """The class numbers, ascending."""
        return np.sort(self.model.numbers)

    @property
    def can_score_anomaly(self) -> bool:
        """Whether "anomaly" is available. It is not in a model file of version 1."""
        return self.model.classes.anomaly is not None

    def __call__(self, tile: MaskedImage, outputs: Sequence[str] = ("labels",)) -> dict[str, Array]:
        """Return the maps `outputs` of `tile`: "labels", "probabilities" or "anomaly"."""
        if "anomaly" in outputs and not self.can_score_anomaly:
            raise ValueError(
                "a model from a file of version 1 cannot score anomalies: fit it again"
            )
        if tile.is_blank():
            maps = {name: self._allocate_map(name, tile.shape) for name in outputs}
        else:
            with limit_blas_threads():
                maps = self._compute_maps(tile, outputs)
        if tile.valid_mask is not None:
            for name, values in maps.items():
                values[~tile.valid_mask] = 0 if name == "labels" else np.nan
        return maps

    def _compute_maps(self, tile: MaskedImage, outputs: Sequence[str]) -> dict[str, Array]:
        model, known = self.model, self.known_image
        decoding = digests = None
        if known is not None and known.is_equal(tile):
            _, image, decoding, digests = known
        else:
            image = create_working_image(tile, model.transform, model.classes.grid)
        maps = class_model.predict(
            model.classes, image, tile.shape, outputs, model.numbers, decoding
        )
        model.overrides.apply(tile, maps, self.classes_, digests)
        return maps

    def _allocate_map(self, name: str, shape: tuple[int, int]) -> Array:
        class_axis = (len(self.model.numbers),) if name == "probabilities" else ()
        return np.empty(shape + class_axis, np.int32 if name == "labels" else np.float32)


def create_predictor(model: FittedModel, source: ImageSource) -> Predictor:
    """Return the predictor of `model` for `source`. Raise `ParameterError` if they do not match."""
    profile, notes = model.profile, []
    bands = adaptation.match_bands(profile.channel_names, len(model.transform.offset), source)
    if bands is not None:
        notes.append(f"matched the channels by name: {', '.join(profile.channel_names or ())}")

    transform = _match_intensity(model, source, bands, notes.append)
    transform = adaptation.select_bands(transform, bands, source.channel_count)

    grid = model.classes.grid
    stride = max(round(grid.stride * adaptation.find_zoom(profile.pixel_size, source)), 1)
    if stride != grid.stride and profile.pixel_size:
        sizes = get_metadata(source)["pixel_size"], profile.pixel_size
        notes.append(
            "resampled pixels of {} to the model's {}".format(
                *map(adaptation.format_pixel_size, sizes)
            )
        )
    classes = model.classes._replace(grid=grid._replace(stride=stride))
    return Predictor(model._replace(classes=classes, transform=transform), tuple(notes))


def _match_intensity(
    model: FittedModel,
    source: ImageSource,
    bands: list[int] | None,
    add_note: Callable[[str], None],
) -> ChannelTransform:
    """Return the model's transform for the unit of `source`, or for its range if normalizing."""
    training = model.profile.encoding
    if adaptation.get_data_type(source) == training.data_type and not model.normalize:
        return model.transform
    sample = read_sample(source)
    if sample is None:
        return model.transform
    sample = sample if bands is None else sample[:, bands]
    if model.normalize:
        own = fit_channel_transform(sample, DEFAULTS)
        return adaptation.normalize_transform(model.transform, own)
    encoding = adaptation.measure_encoding(source, sample)
    ratio = adaptation.find_unit_ratio(training, encoding)
    if training.data_type or ratio != 1:
        factor = ratio * training.full_scale / encoding.full_scale
        add_note(
            f"multiplied {encoding.data_type} values by {factor:.4g}, to the unit of the model's "
            f"training images ({training.format_range()})"
        )
    return adaptation.scale_transform(model.transform, ratio)
