"""The model file: a NumPy `.npz` archive of plain arrays, with an explicit, versioned schema."""

import hashlib
import io
import zipfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..methods.multiscale import parameters as types
from .atomic import PathLike, atomic_write
from .model_migration import migrate_entries
from .model_schema import VERSION, Entries, validate_entries
from .overwriting import check_replaceable

MAX_BYTES = 2**27  # uncompressed; the digests of dense markers take up to 2**26
_VERSION_ENTRY = "qtexture_model_version"
_CHECKSUM_SIZE = 64  # the archive's comment: the hexadecimal SHA-256 of all bytes before it
_FIRST_CHECKSUM_VERSION = 3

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
        "neighbourhood_gain",
    ),
    types.KernelExpansion: ("landmarks", "landmark_radii", "coefficients", "class_biases"),
    types.PixelEmbedding: ("derivative_sigmas", "colour_sigma", "derivative_units", "pixel_gains"),
    types.ColourClassifier: ("colour_centres", "colour_gains"),
    types.PatchModels: ("patch_whiteners", "patch_centres", "patch_log_scales"),
    types.DecoderParameters: (
        *("cell_penalty", "min_component_cells", "search_radius", "class_cost_weight"),
        *("degrees_of_freedom", "max_patch_cost", "block_penalty", "edge_radius", "edge_floor"),
        *("path_decay", "edge_channel_count"),
    ),
    types.AnomalyModel: (
        "appearance_prototypes",
        "appearance_whitener",
        "appearance_sigma",
        "max_distance",
    ),
    types.ValueEncoding: ("data_type", "container", "full_scale", "low_value", "high_value"),
    types.LabelOverrides: ("override_digests", "override_numbers", "override_radius"),
}
_PIXEL_EXPANSION_NAMES = tuple(f"pixel_{name}" for name in _ENTRY_NAMES[types.KernelExpansion])


class StoredModel(NamedTuple):
    """The content of a model file."""

    fitted: types.FittedModel
    class_names: dict[int, str]
    class_colors: dict[int, tuple[int, ...]]


def write_model(path: PathLike, stored: StoredModel, force: bool = False) -> None:
    """Write `stored` in the current version. Only another model is replaced, unless `force`."""
    if not force:
        check_replaceable(path, "model")
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **_collect_entries(stored))
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = bytes(_CHECKSUM_SIZE)
    content = buffer.getvalue()[:-_CHECKSUM_SIZE]
    with atomic_write(path) as temporary, open(temporary, "wb") as file:
        file.write(content + _compute_checksum(content))


def _collect_entries(stored: StoredModel) -> dict[str, Any]:
    fitted, names, colors = stored
    model, profile = fitted.classes, fitted.profile
    entries: dict[str, Any] = {
        _VERSION_ENTRY: VERSION,
        **{f"bank_{level}": filters for level, filters in enumerate(model.bank)},
        "energy_floor": model.energy_floor,
        "temperature": model.temperature,
        "label_bonus": model.label_bonus,
        "numbers": fitted.numbers,
        "normalize": int(fitted.normalize),
        "pixel_size": np.array(profile.pixel_size or (), float),
        "channel_names": np.array(profile.channel_names or (), str),
        "named_classes": np.array(list(names), np.int64),
        "class_names": np.array(list(names.values()), str),
        "coloured_classes": np.array(list(colors), np.int64),
        "class_colours": np.array(list(colors.values()), np.int64).reshape(-1, 3),
    }
    groups: list[Any] = [fitted.transform, fitted.overrides, profile.encoding]
    groups += [model.grid, model.patch_models, model.decoder, model.anomaly]
    if isinstance(model.classifier, types.CellClassifier):
        groups += [model.classifier.embedding, model.classifier.expansion]
    else:
        groups.append(model.classifier)
    if isinstance(model.pixel_classifier, types.PixelClassifier):
        groups.append(model.pixel_classifier.embedding)
        entries |= zip(_PIXEL_EXPANSION_NAMES, model.pixel_classifier.expansion, strict=True)
    else:
        groups.append(model.pixel_classifier)
    for group in filter(None, groups):
        entries |= zip(_ENTRY_NAMES[type(group)], group, strict=True)
    return entries


def _compute_checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def read_model(path: PathLike) -> StoredModel:
    """Read a model file of any version. Raise `ValueError` naming the entry at fault."""
    with open(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    try:
        entries = Entries(_read_arrays(content))
        version = entries.read(_VERSION_ENTRY, "count")
        if version <= VERSION:
            stored = _assemble_model(validate_entries(migrate_entries(entries, version)))
            checksum = _compute_checksum(content[:-_CHECKSUM_SIZE])
            if version >= _FIRST_CHECKSUM_VERSION and not content.endswith(checksum):
                raise ValueError("its checksum does not match, so it was changed or damaged")
            return stored
    except Exception as error:  # the ZIP and NumPy parsers raise many types for damaged bytes
        raise ValueError(f"{path} is not a valid qtexture model: {error}") from error
    raise ValueError(
        f"{path} is a model from a newer qtexture (version {version} of the format, and this one "
        f"reads up to {VERSION}); upgrade qtexture"
    )


def _read_arrays(content: bytes) -> Mapping[str, Any]:
    """Return the arrays of the archive `content`, after checking every member's CRC and name."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = archive.infolist()
    if max(len(content), sum(member.file_size for member in members)) > MAX_BYTES:
        raise ValueError(f"it holds more than {MAX_BYTES:,} bytes")
    if damaged_name := archive.testzip():
        raise ValueError(f"`{damaged_name}` is damaged")
    if any(member.comment for member in members):  # a wrong length hides the following members
        raise ValueError("its directory is damaged")
    return np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False)


def _assemble_model(values: Mapping[str, Any]) -> StoredModel:
    def build(group: Any, names: tuple[str, ...] = ()) -> Any:
        names = names or _ENTRY_NAMES[group]
        return group(*(values[name] for name in names)) if names[0] in values else None

    classifier, pixel_classifier = build(types.LinearClassifier), build(types.ColourClassifier)
    if expansion := build(types.KernelExpansion):
        classifier = types.CellClassifier(build(types.Embedding), expansion)
    if expansion := build(types.KernelExpansion, _PIXEL_EXPANSION_NAMES):
        pixel_classifier = types.PixelClassifier(build(types.PixelEmbedding), expansion)
    model = types.ClassModel(
        grid=build(types.Grid),
        bank=[values[f"bank_{level}"] for level in range(3)],
        energy_floor=values["energy_floor"],
        classifier=classifier,
        patch_models=build(types.PatchModels),
        decoder=build(types.DecoderParameters),
        temperature=values["temperature"],
        anomaly=build(types.AnomalyModel),
        pixel_classifier=pixel_classifier,
        label_bonus=values["label_bonus"],
    )
    profile = types.ImageProfile(
        build(types.ValueEncoding),
        tuple(values["pixel_size"].tolist()) or None,
        tuple(values["channel_names"].tolist()) or None,
    )
    fitted = types.FittedModel(
        model,
        build(types.ChannelTransform),
        values["numbers"].astype(np.int32),
        profile,
        bool(values["normalize"]),
        build(types.LabelOverrides),
    )
    names = zip(values["named_classes"].tolist(), values["class_names"].tolist(), strict=True)
    colors = zip(values["coloured_classes"].tolist(), values["class_colours"].tolist(), strict=True)
    return StoredModel(fitted, dict(names), {number: tuple(color) for number, color in colors})
