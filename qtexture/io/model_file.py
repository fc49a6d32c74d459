"""The model file: a NumPy `.npz` archive of plain arrays, with an explicit, versioned schema."""

import zipfile
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from ..methods.multiscale import parameters as types
from .atomic import PathLike, atomic_write
from .model_schema import VERSION, Entries, migrate_version_1, validate_entries
from .overwriting import check_replaceable

MAX_BYTES = 2**27  # uncompressed; a model of 300 classes has under a tenth of this
_VERSION_ENTRY = "qtexture_model_version"

# For each tuple of parameters, the entries that hold its fields in order. The entry names are
# part of the format: they stay when a field is renamed.
_ENTRY_NAMES: dict[type, tuple[str, ...]] = {
    types.ChannelTransform: ("band_offset", "band_matrix", "band_radius"),
    types.Grid: ("stride", "period", "cell_size", "block_size", "sample_step"),
    types.LinearClassifier: (
        "prototype_weights",
        "prototype_biases",
        "prototype_offsets",
        "feature_sigma",
    ),
    types.Embedding: (
        "embedding_mean",
        "embedding_axes",
        "embedding_sigma",
        "pooling_length",
        "usual_difference",
    ),
    types.KernelClassifier: (
        "landmarks",
        "landmark_radii",
        "coefficients",
        "class_biases",
    ),
    types.PatchModels: ("patch_whiteners", "patch_centres", "patch_log_scales"),
    types.DecoderParameters: (
        *("cell_penalty", "min_component_cells", "search_radius", "class_cost_weight"),
        *("degrees_of_freedom", "max_patch_cost", "block_penalty", "edge_radius", "edge_floor"),
    ),
    types.AppearanceModel: (
        *("appearance_prototypes", "appearance_whitener", "appearance_scales"),
        *("appearance_sigma", "usual_distance", "max_distance", "image_means"),
    ),
}


class StoredModel(NamedTuple):
    """The content of a model file."""

    model: types.ClassModel
    transform: types.ChannelTransform
    numbers: Array
    class_names: dict[int, str]
    class_colors: dict[int, tuple[int, ...]]


def write_model(path: PathLike, stored: StoredModel) -> None:
    """Write `stored` in the current version. Only another model is replaced."""
    model, names, colors = stored.model, stored.class_names, stored.class_colors
    entries: dict[str, Any] = {
        _VERSION_ENTRY: VERSION,
        **{f"bank_{level}": filters for level, filters in enumerate(model.bank)},
        "energy_floor": model.energy_floor,
        "temperature": model.temperature,
        "numbers": stored.numbers,
        "named_classes": np.array(list(names), np.int64),
        "class_names": np.array(list(names.values()), str),
        "coloured_classes": np.array(list(colors), np.int64),
        "class_colours": np.array(list(colors.values()), np.int64).reshape(-1, 3),
    }
    groups = [stored.transform, model.grid, model.classifier, model.patch_models, model.decoder]
    for group in filter(
        None, [*groups, model.appearance, getattr(model.classifier, "embedding", None)]
    ):
        fields = [value for value in group if not isinstance(value, tuple)]
        entries |= zip(_ENTRY_NAMES[type(group)], fields, strict=True)
    check_replaceable(path, "model")
    with atomic_write(path) as temporary, open(temporary, "wb") as file:
        np.savez_compressed(file, **entries)


def read_model(path: PathLike) -> StoredModel:
    """Read a model file of any version. Raise `ValueError` naming the entry at fault."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            sizes = [entry.file_size for entry in zipfile.ZipFile(file).infolist()]
            if sum(sizes) > MAX_BYTES:
                raise ValueError(f"it holds more than {MAX_BYTES:,} bytes")
            entries = Entries(archive)
            version = entries.read(_VERSION_ENTRY, "count")
            if version <= VERSION:
                current = Entries(migrate_version_1(entries)) if version == 1 else entries
                return _assemble_model(validate_entries(current))
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError, ValueError) as error:
        raise ValueError(f"{path} is not a valid qtexture model: {error}") from error
    raise ValueError(
        f"{path} is a model from a newer qtexture (version {version} of the format, and this one "
        f"reads up to {VERSION}); upgrade qtexture"
    )


def _assemble_model(values: Mapping[str, Any]) -> StoredModel:
    def build(group: Any, *leading: Any) -> Any:
        names = _ENTRY_NAMES[group]
        return group(*leading, *(values[name] for name in names)) if names[0] in values else None

    model = types.ClassModel(
        grid=build(types.Grid),
        bank=[values[f"bank_{level}"] for level in range(3)],
        energy_floor=values["energy_floor"],
        classifier=build(types.LinearClassifier)
        or build(types.KernelClassifier, build(types.Embedding)),
        patch_models=build(types.PatchModels),
        decoder=build(types.DecoderParameters),
        temperature=values["temperature"],
        appearance=build(types.AppearanceModel),
    )
    return StoredModel(
        model,
        build(types.ChannelTransform),
        values["numbers"].astype(np.int32),
        dict(zip(values["named_classes"].tolist(), values["class_names"].tolist(), strict=True)),
        dict(
            zip(
                values["coloured_classes"].tolist(),
                map(tuple, values["class_colours"].tolist()),
                strict=True,
            )
        ),
    )
