"""From users' images, of any number and size, to a bounded `TrainingSet` at one working scale."""

import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.preprocessing import MIN_SIDE, MaskedImage, validate_markers
from ..._core.validation import ParameterError, check_maximum, check_min_size
from ..._core.windows import (
    Window,
    get_absolute_window,
    get_full_window,
    get_window_shape,
    iterate_windows,
    pad_window,
)
from ...tiling.sampling import find_valid_box, read_probes, select_varied_windows
from ...tiling.sources import ImageSource, crop_source, get_metadata, load_source
from ...tiling.tiles import round_up
from . import adaptation
from .config import DEFAULTS, Config, adapt_config
from .intensity import ChannelTransform, fit_channel_transform, sample_values, transform_channels
from .overrides import compute_digests, read_digests
from .scale import PROBE_SIDE, choose_scale, get_size_factor
from .supervised import MarkedSource, limit_factor
from .training import TrainingSet
from .unsupervised import has_sharp_classes
from .working_image import NATIVE_SCALE, Grid, Memo, WorkingImage, create_working_image

_MAX_IMAGE_COUNT = 160  # without markers
MAX_TRAINING_PIXELS = _MAX_IMAGE_COUNT * 512**2  # working pixels; larger inputs are subsampled
MAX_WHOLE_PIXELS = 1280**2  # working pixels of an image that is processed in one part
_MAX_PART_COUNT = 24  # of one image
_PROBE_COUNT = 36
_MAX_LOADED_SAMPLES = 2**23  # pixels times bands, of a source that is read only once
_MAX_RETAINED_BYTES = 2**31  # of the unmarked arrays that an iterator yields
_NO_MARKERS = np.empty((0, 3), np.int64)


@dataclass(frozen=True, eq=False)
class Example:
    """One input image. A copy with other markers shares its caches."""

    source: ImageSource
    box: Window  # of the valid pixels
    probes: list[MaskedImage]  # the whole box, or a sample of it
    sample: Array  # (N, C) valid values, as fractions of their type's full scale
    key: int  # a checksum of the content, which makes the order of the inputs irrelevant
    markers: Array = field(default_factory=lambda: _NO_MARKERS)  # (N, 3): row, column, marker ID
    index: int = 0  # among the inputs
    memoize: Memo = field(default_factory=Memo)
    working_images: dict[Any, WorkingImage] = field(default_factory=dict)  # of the latest fit
    marker_digests: dict[bytes, Array] = field(default_factory=dict)  # of the latest markers

    @property
    def shape(self) -> tuple[int, int]:
        """Of `box`."""
        return get_window_shape(self.box)

    @property
    def byte_count(self) -> int:
        """The memory that the source holds."""
        array = getattr(self.source, "array", None)
        return array.nbytes if isinstance(array, np.ndarray) else 0

    def get_encoding(self) -> adaptation.ValueEncoding:
        """Return the encoding of the values."""
        return self.memoize(
            "encoding", lambda: adaptation.measure_encoding(self.source, self.sample)
        )

    def get_digests(self) -> Array | None:
        """Return the digest of each pixel of a marked image, computed once; None if it is large."""
        if len(self.markers) == 0 or math.prod(self.source.shape) > MAX_WHOLE_PIXELS:
            return None
        return self.memoize("digests", lambda: compute_digests(self.source.read()))

    def get_marker_digests(self) -> Array:
        """Return the digest of each marker's neighbourhood, read once for equal markers."""
        if (digests := self.get_digests()) is not None:
            return digests[self.markers[:, 0], self.markers[:, 1]]
        key = self.markers.tobytes()
        if key not in self.marker_digests:
            self.marker_digests.clear()
            self.marker_digests[key] = read_digests(self.source, self.markers)
        return self.marker_digests[key]

    def attach_markers(self, markers: Any) -> Example:
        """Return a copy with the dense or sparse `markers`, which may be None."""
        if markers is None:
            return replace(self, markers=_NO_MARKERS)
        sparse = validate_markers(markers, self.source.shape)
        return replace(self, markers=np.column_stack([*sparse.coords, sparse.data]).astype(int))


class Part(NamedTuple):
    """The window of an example that one working image shows."""

    example: Example
    window: Window
    factor: float  # input pixels per working pixel
    weight: float = 1  # the area that it represents, relative to its own


class TrainingData(NamedTuple):
    """A training set, the parts that its images show, and the profile that they share."""

    training: TrainingSet
    parts: list[Part]
    profile: adaptation.ImageProfile


def crop_markers(points: Array, window: Window) -> Array:
    """Return the (N, 3) `points` that lie in `window`, relative to its corner."""
    points = points - (window[0].start, window[1].start, 0)
    return points[((points[:, :2] >= 0) & (points[:, :2] < get_window_shape(window))).all(1)]


def check_marker_count(count: int) -> None:
    """Raise `ParameterError` if markers were given, but the `count` that remains is 0."""
    if count == 0:
        raise ParameterError("markers", "has no marker on a valid pixel")


def create_example(source: ImageSource) -> Example | None:
    """Sample the valid pixels of `source`. Return None if there are none."""
    check_min_size(source.shape, MIN_SIDE)
    if math.prod(source.shape) * source.channel_count <= _MAX_LOADED_SAMPLES:
        source = load_source(source)
    box = find_valid_box(source)
    if box is None:
        return None
    cropped = crop_source(source, box)
    if get_size_factor(cropped.shape, DEFAULTS) > 1:
        probes = read_probes(cropped, _PROBE_COUNT, PROBE_SIDE, np.random.default_rng(0))[1]
    else:
        probes = [cropped.read()]
    if not probes:
        return None
    sample = sample_values(probes, DEFAULTS)
    key = zlib.crc32(np.ascontiguousarray(sample[1:, 0] > sample[:-1, 0]))
    return Example(source, box, probes, sample, key)


def read_sample(source: ImageSource) -> Array | None:
    """Return the `sample` that a fit would take of `source`, or None if no pixel is valid."""
    example = create_example(source)
    return None if example is None else example.sample


def collect_examples(
    inputs: Iterable[tuple[ImageSource, Any]], has_markers: bool, is_in_memory: bool = True
) -> list[Example]:
    """Return the images to learn from, of pairs of a source and its markers.

    With markers, those are the marked images. Otherwise they are a bounded sample of all. Unless
    the caller holds the inputs anyway (`is_in_memory`), that also bounds their memory.
    """
    examples: list[Example] = []
    max_bytes = math.inf if is_in_memory else _MAX_RETAINED_BYTES
    for index, (source, markers) in enumerate(inputs):
        if markers is not None:
            markers = validate_markers(markers, source.shape)  # a dense array is scanned only once
        if has_markers and (markers is None or markers.nnz == 0):
            continue
        if (example := create_example(source)) is None:
            continue
        examples.append(replace(example.attach_markers(markers), index=index))
        while not has_markers and len(examples) > 1 and _exceeds_limits(examples, max_bytes):
            examples.remove(max(examples, key=lambda each: each.key))
    return examples


def _exceeds_limits(examples: list[Example], max_bytes: float) -> bool:
    return len(examples) > _MAX_IMAGE_COUNT or sum(each.byte_count for each in examples) > max_bytes


def select_examples(examples: list[Example], has_markers: bool) -> list[Example]:
    """Return the marked examples, or else the non-constant ones, in the order of their keys."""
    examples = sorted(examples, key=lambda example: example.key)
    if has_markers:
        examples = [example for example in examples if len(example.markers)]
        check_marker_count(len(examples))
        return examples
    if not examples:
        raise ParameterError("images", "has no valid pixels: all are masked, transparent or NaN")
    if len(examples) == 1:
        return examples
    return [example for example in examples if not _is_constant(example)] or examples


def _is_constant(example: Example) -> bool:
    samples = np.concatenate([probe.sample_valid_values() for probe in example.probes])
    return bool((samples == samples[0]).all())


def create_training_data(
    examples: list[Example], scale: float | None, normalize: bool, seed: int, config: Config
) -> TrainingData:
    """Choose one profile, channel transform and scale for `examples`, and resample their parts."""
    by_area = sorted(examples, key=lambda example: -math.prod(example.shape))
    profile = adaptation.ImageProfile(
        by_area[0].get_encoding(),
        _find_metadata(by_area, "pixel_size"),
        _find_metadata(by_area, "channel_names"),
    )
    transform, transforms = _fit_transforms(by_area, profile, normalize, config)
    zooms = {each: adaptation.find_zoom(profile.pixel_size, each.source) for each in examples}
    if scale is None:
        scales = sorted(_choose_example_scale(each, config) / zooms[each] for each in examples)
        scale = scales[len(scales) // 2]
        if len(examples[0].markers):
            inputs = [
                MarkedSource(each.source, transforms[each], each.markers) for each in examples
            ]
            scale = NATIVE_SCALE * limit_factor(inputs, scale / NATIVE_SCALE)
    else:
        check_maximum("scale", scale, max(min(by_area[0].shape) // 2, NATIVE_SCALE))
    stride = max(round(scale), 1)

    rng = np.random.default_rng(seed)
    parts, images, pixel_count = [], [], 0
    for example in examples:
        grid = Grid(max(round(stride * zooms[example]), 1), NATIVE_SCALE, NATIVE_SCALE, 1)
        if pixel_count >= MAX_TRAINING_PIXELS and len(example.markers) == 0:
            break
        candidates = _choose_parts(example, transforms[example], grid, len(examples), rng, config)
        for part, image in _resample_parts(example, candidates, transforms[example], grid):
            parts.append(part)
            images.append(image)
            pixel_count += image.values[..., 0].size
    if not parts:
        check_marker_count(0)
    config = adapt_config(config, len(transform.offset), normalize and len(examples) > 1)
    return TrainingData(TrainingSet(images, transform, stride, config), parts, profile)


def _find_metadata(examples: list[Example], name: str) -> Any:
    """Return the metadata `name` of the first example that has it, or None."""
    return next(filter(None, (get_metadata(each.source)[name] for each in examples)), None)


def _fit_transforms(
    examples: list[Example], profile: adaptation.ImageProfile, normalize: bool, config: Config
) -> tuple[ChannelTransform, dict[Example, ChannelTransform]]:
    """Return the model's channel transform, and its equivalent for each example.

    The first example sets the unit. With `normalize` it also sets the range.
    """
    band_count = len(profile.channel_names or examples[0].sample.T)
    all_bands, samples, ratios = [], [], []
    for example in examples:
        bands = adaptation.match_bands(profile.channel_names, band_count, example.source)
        all_bands.append(bands)
        samples.append(example.sample if bands is None else example.sample[:, bands])
        encoding = profile.encoding if normalize else example.get_encoding()
        ratios.append(adaptation.find_unit_ratio(profile.encoding, encoding))

    band_count = max(sample.shape[1] for sample in samples)  # grey and RGB may be mixed
    row_count = max(len(samples[0]) // len(samples), 128)
    pooled = [
        ratio * np.broadcast_to(sample, (len(sample), band_count))[:: len(sample) // row_count or 1]
        for sample, ratio in zip(samples, ratios, strict=True)
    ]
    transform = fit_channel_transform(pooled[0] if normalize else np.concatenate(pooled), config)

    transforms = {}
    for example, bands, sample, ratio in zip(examples, all_bands, samples, ratios, strict=True):
        if normalize:
            own = adaptation.normalize_transform(transform, fit_channel_transform(sample, config))
        else:
            own = adaptation.scale_transform(transform, ratio)
        transforms[example] = adaptation.select_bands(own, bands, example.source.channel_count)
    return transform, transforms


def _choose_example_scale(example: Example, config: Config) -> int:
    def compute() -> int:
        probes = None
        if get_size_factor(example.shape, config) > 1:
            transform = fit_channel_transform(example.sample, config)
            probes = np.stack([transform_channels(probe, transform) for probe in example.probes])
        return choose_scale(example.shape, example.source.channel_count, probes, config)

    scale = example.memoize(("scale", config), compute)
    if scale == NATIVE_SCALE or len(example.markers):
        return scale
    is_native = example.memoize(("native", config), lambda: _has_native_classes(example, config))
    return NATIVE_SCALE if is_native else scale


def _has_native_classes(example: Example, config: Config) -> bool:
    """Return whether a few windows of `example` show clear classes without any resampling."""
    source, rng = crop_source(example.source, example.box), np.random.default_rng(0)
    windows = read_probes(source, config.native_window_count, config.working_side, rng)[1]
    transform = fit_channel_transform(example.sample, config)
    grid = Grid(NATIVE_SCALE, NATIVE_SCALE, NATIVE_SCALE, 1)
    images = [create_working_image(window, transform, grid) for window in windows]
    config = adapt_config(config, len(transform.offset))
    return bool(images) and has_sharp_classes(TrainingSet(images, transform, NATIVE_SCALE, config))


def _resample_parts(
    example: Example, parts: list[Part], transform: ChannelTransform, grid: Grid
) -> list[tuple[Part, WorkingImage]]:
    """Return the `parts` with valid pixels and their working images, reusing the latest fit's."""
    previous_images = dict(example.working_images)
    example.working_images.clear()
    results = []
    for part in parts:
        key = part.window, grid, *(array.tobytes() for array in transform)
        image = previous_images.get(key)
        image = image or create_working_image(example.source, transform, grid, part.window)
        example.working_images[key] = image
        if image.valid_fractions is None or image.valid_fractions.any():
            results.append((part, image))
    return results


def _choose_parts(
    example: Example,
    transform: ChannelTransform,
    grid: Grid,
    example_count: int,
    rng: np.random.Generator,
    config: Config,
) -> list[Part]:
    """Return the whole image, its tiles, or windows around its markers or its distinct textures."""
    if len(example.markers):
        windows = _choose_marked_windows(example, grid, config)
        return [Part(example, window, grid.factor) for window in windows]

    shape, side = example.shape, round(config.working_side * grid.factor)
    pixel_count = math.prod(shape) / grid.factor**2
    if pixel_count <= MAX_WHOLE_PIXELS:
        windows, weights = [get_full_window(shape)], [1.0]
    elif pixel_count <= _MAX_PART_COUNT * config.working_side**2:
        height, width = (
            round_up(math.ceil(size / math.ceil(size / (2 * side))), grid.stride) for size in shape
        )
        windows = list(iterate_windows(shape, (height, width)))
        weights = [1.0] * len(windows)
    else:
        windows, fractions = select_varied_windows(
            crop_source(example.source, example.box),
            lambda probe: transform_channels(probe, transform),
            min(_MAX_PART_COUNT, max(_MAX_IMAGE_COUNT // example_count, 2)),
            side,
            rng,
        )
        weights = (fractions * math.prod(shape) / side**2).tolist()
    return [
        Part(example, get_absolute_window(window, example.box), grid.factor, weight)
        for window, weight in zip(windows, weights, strict=True)
    ]


def _choose_marked_windows(example: Example, grid: Grid, config: Config) -> list[Window]:
    """Return the whole image or, if it is large, the tiles with the most markers of each class."""
    shape, side = example.source.shape, round(config.working_side * grid.factor)
    if math.prod(shape) / grid.factor**2 <= MAX_WHOLE_PIXELS:
        return [get_full_window(shape)]
    keys = np.column_stack([example.markers[:, 2], example.markers[:, :2] // side])
    keys, counts = np.unique(keys, axis=0, return_counts=True)  # marker ID, tile row, tile column
    keys = keys[np.lexsort((-counts, keys[:, 0]))]
    # Take each class's tiles in turn, so that the limit drops no class.
    ranks = np.arange(len(keys)) - np.searchsorted(keys[:, 0], keys[:, 0])
    tiles = dict.fromkeys(map(tuple, keys[np.argsort(ranks, stable=True), 1:].tolist()))
    tile_count = max(2 * _MAX_PART_COUNT, int((ranks == 0).sum()))
    return [
        pad_window(
            (slice(row * side, (row + 1) * side), slice(column * side, (column + 1) * side)),
            4 * grid.stride,
            shape,
        )
        for row, column in list(tiles)[:tile_count]
    ]
