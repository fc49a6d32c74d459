"""The entries of each version of the model file, their validation, and the migration.

Kernels check no bounds, so every shape is checked here.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

VERSION = 2

# The dtype, and the least and greatest value, of each kind of entry
_KINDS: dict[str, tuple[Any, float, float]] = {
    "count": (np.int64, 1, 2**31 - 1),
    "size": (np.int64, 1, 2**14),
    "radius": (np.int64, 0, 64),
    "index": (np.int64, 0, 2**31 - 1),
    "byte": (np.int64, 0, 255),
    "real": (np.float32, -1e30, 1e30),
    "double": (np.float64, -1e300, 1e300),
    "positive": (np.float64, 1e-300, 1e300),
    "constant": (np.float64, 0, 1e4),
    "positive constant": (np.float64, 1e-9, 1e4),
}

# Each entry's kind and axes. A letter has one size throughout: C bands, D working channels,
# F features, K classes, and n, w, P, M, d, z, Q, I, N, O as they first occur.
_COMMON = {
    "band_offset": ("double", "C"),
    "band_matrix": ("double", "CD"),
    "band_radius": ("positive", "C"),
    **dict.fromkeys(["stride", "period", "cell_size", "block_size", "sample_step"], ("size", "")),
    "numbers": ("count", "K"),
    "patch_whiteners": ("real", "KnwwD"),
    "patch_centres": ("real", "Kn"),
    "patch_log_scales": ("real", "K"),
    **dict.fromkeys(["search_radius", "edge_radius"], ("radius", "")),
    **dict.fromkeys(["cell_penalty", "min_component_cells", "class_cost_weight"], ("constant", "")),
    **dict.fromkeys(
        [
            "energy_floor",
            "temperature",
            "degrees_of_freedom",
            "max_patch_cost",
            "block_penalty",
            "edge_floor",
        ],
        ("positive constant", ""),
    ),
    "named_classes": ("count", "N"),
    "class_names": ("text", "N"),
    "coloured_classes": ("count", "O"),
    "class_colours": ("byte", "O3"),
}
_LINEAR = {
    "prototype_weights": ("real", "PF"),
    "prototype_biases": ("real", "P"),
    "prototype_offsets": ("index", "K"),
    "feature_sigma": ("constant", ""),
}
_KERNEL = {
    "embedding_mean": ("real", "F"),
    "embedding_axes": ("real", "Fd"),
    "embedding_sigma": ("constant", ""),
    "pooling_length": ("positive constant", ""),
    "usual_difference": ("positive constant", ""),
    "landmarks": ("real", "Mz"),
    "landmark_radii": ("real", "M"),
    "coefficients": ("real", "MK"),
    "class_biases": ("real", "K"),
}
_APPEARANCE = {
    "appearance_prototypes": ("real", "QF"),
    "appearance_whitener": ("real", "FF"),
    "appearance_scales": ("real", "F"),
    "appearance_sigma": ("constant", ""),
    "usual_distance": ("positive", ""),
    "max_distance": ("positive", ""),
    "image_means": ("real", "IF"),
}


class Entries:
    """Named arrays that are validated as they are read."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.arrays, self.sizes = arrays, {"3": 3}

    def read(self, name: str, kind: str, axes: str = "") -> Any:
        """Return entry `name` as an array, or as a Python number if it has no `axes`."""
        if name not in self.arrays:
            raise ValueError(f"`{name}` is missing")
        try:
            array = np.asarray(self.arrays[name])
        except ValueError as error:
            raise ValueError(f"`{name}` is not a plain array") from error
        expected = ", ".join(str(self.sizes.get(axis, axis)) for axis in axes)
        if array.ndim != len(axes) or any(
            self.sizes.setdefault(axis, size) != size or (size == 0 and axis not in "NOf")
            for axis, size in zip(axes, array.shape, strict=True)
        ):
            raise ValueError(f"`{name}` has shape {array.shape}; expected ({expected})")
        if kind == "text":
            return array.astype(str)
        dtype, minimum, maximum = _KINDS[kind]
        if array.dtype.kind not in ("iu" if dtype is np.int64 else "iuf"):
            raise ValueError(f"`{name}` has the type {array.dtype}; expected {np.dtype(dtype)}")
        values = array.astype(float)
        if not ((values >= minimum) & (values <= maximum)).all():
            raise ValueError(f"`{name}` has values outside {minimum:g} to {maximum:g}")
        return np.ascontiguousarray(array, dtype) if axes else dtype(array).item()

    def read_bank(self) -> dict[str, Any]:
        """Return the filters of the three levels, each (n, w, w, D), and set the feature count."""
        bank = {}
        for level in range(3):
            bank[f"bank_{level}"] = self.read(f"bank_{level}", "real", "fvvD")
            del self.sizes["f"], self.sizes["v"]
        self.sizes["F"] = self.sizes["D"] + sum(map(len, bank.values()))
        return bank


def validate_entries(entries: Entries) -> dict[str, Any]:
    """Return the entries of a file of the current version."""
    values = {name: entries.read(name, *spec) for name, spec in _COMMON.items()}
    values |= entries.read_bank()
    schema = _KERNEL if "landmarks" in entries.arrays else _LINEAR
    schema = schema | (_APPEARANCE if "appearance_prototypes" in entries.arrays else {})
    values |= {name: entries.read(name, *spec) for name, spec in schema.items()}
    offsets = values.get("prototype_offsets")
    conditions = {
        "`cell_size` must be a multiple of 4 and of `block_size`": values["cell_size"]
        % np.lcm(4, values["block_size"])
        == 0,
        "`period` must be a multiple of `cell_size`, and at most 8 times `stride`": (
            values["period"] % values["cell_size"] == 0 and values["period"] <= 8 * values["stride"]
        ),
        "`sample_step` must be 1, 2 or 4": values["sample_step"] in (1, 2, 4),
        "`edge_radius` must be at least 1": values["edge_radius"] >= 1,
        "`numbers` must be distinct": len(set(values["numbers"].tolist())) == entries.sizes["K"],
        "`prototype_offsets` must rise from 0": (
            offsets is None
            or (offsets[0] == 0 and (np.diff(offsets, append=entries.sizes["P"]) > 0).all())
        ),
        "`landmarks` must have 3 columns for each of `embedding_axes`": (
            offsets is not None or entries.sizes["z"] == 3 * entries.sizes["d"]
        ),
    }
    for message, is_met in conditions.items():
        if not is_met:
            raise ValueError(message)
    return values


def migrate_version_1(entries: Entries) -> dict[str, Any]:
    """Return the entries of the current version that predict as those of version 1 did."""
    channel_count = entries.sizes["D"] = entries.read("channels", "size")
    if channel_count not in (1, 3):
        raise ValueError(f"`channels` is {channel_count}; expected 1 or 3")
    # Version 1 filtered RGB or grey; now the filters apply to the opponent channels.
    axes = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]).T / np.sqrt([3, 2, 6])
    axes = axes if channel_count == 3 else np.array([[3**0.5]])
    to_opponent = np.linalg.inv(axes).T
    bank = {name: filters @ to_opponent for name, filters in entries.read_bank().items()}
    dtype = entries.read("dtype", "text").item()
    full_scale = {
        "uint8": 2**8,
        "int8": 2**7,
        "uint16": 2**16,
        "int16": 2**15,
        "uint32": 2**32,
        "int32": 2**31,
    }.get(dtype, 2) - 1
    bright = entries.read("white", "positive") / full_scale / entries.read("gain", "positive")
    cell_size, slopes = entries.read("cell", "size"), entries.read("slopes", "real", "PF")
    return {
        "band_offset": np.zeros(channel_count),
        "band_matrix": axes / bright,
        "band_radius": np.full(channel_count, 3 * bright),
        "stride": entries.read("factor", "size") * cell_size,
        "period": cell_size,
        "cell_size": cell_size,
        "block_size": max(cell_size // 4, 1),
        "sample_step": 1,
        **bank,
        "numbers": entries.read("numbers", "count", "K"),
        "prototype_weights": slopes,
        "prototype_biases": entries.read("offsets", "real", "P")
        + slopes @ entries.read("centre", "real", "F").astype(float),
        "prototype_offsets": entries.read("firsts", "index", "K"),
        "patch_whiteners": entries.read("whiteners", "real", "KnwwD") @ to_opponent,
        "patch_centres": entries.read("centres", "real", "Kn"),
        "patch_log_scales": entries.read("log_scales", "real", "K"),
        **{
            name: entries.read(old_name, "positive constant")
            for old_name, name in [
                ("energy_floor", "energy_floor"),
                ("cell_penalty", "cell_penalty"),
                ("least_cells", "min_component_cells"),
                ("tail", "degrees_of_freedom"),
                ("patch_cap", "max_patch_cost"),
                ("patch_penalty", "block_penalty"),
                ("edge_floor", "edge_floor"),
            ]
        },
        "search_radius": entries.read("band", "radius"),
        "feature_sigma": 0,
        "class_cost_weight": 0,
        "edge_radius": 7,
        "temperature": 0.4,
        **dict.fromkeys(
            ["named_classes", "class_names", "coloured_classes"], np.empty(0, np.int64)
        ),
        "class_colours": np.empty((0, 3), np.int64),
    }
