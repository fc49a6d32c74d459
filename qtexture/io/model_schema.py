"""The entries of the current version of the model file, and their validation.

Kernels check no bounds, so every shape is checked here.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

VERSION = 3

# The dtype, and the least and greatest value, of each kind of entry
_KINDS: dict[str, tuple[Any, float, float]] = {
    "count": (np.int64, 1, 2**31 - 1),
    "size": (np.int64, 1, 2**14),
    "radius": (np.int64, 0, 64),
    "index": (np.int64, 0, 2**31 - 1),
    "flag": (np.int64, 0, 1),
    "digest": (np.uint64, 0, 2**64),
    "byte": (np.int64, 0, 255),
    "real": (np.float32, -1e30, 1e30),
    "unit": (np.float32, 1e-30, 1e30),
    "sigma": (np.float64, 0, 32),
    "fraction": (np.float64, 0, 1),
    "double": (np.float64, -1e300, 1e300),
    "positive": (np.float64, 1e-300, 1e300),
    "constant": (np.float64, 0, 1e4),
    "positive constant": (np.float64, 1e-9, 1e4),
}

# Each entry's kind and axes. A letter has one size throughout: C bands, D working channels,
# F features, K classes, and the others as they first occur.
_OPTIONAL_AXES = "NOSBVf"  # may have the size 0
_COMMON = {
    "band_offset": ("double", "C"),
    "band_matrix": ("double", "CD"),
    "band_radius": ("positive", "C"),
    **dict.fromkeys(["stride", "period", "cell_size", "block_size", "sample_step"], ("size", "")),
    "numbers": ("count", "K"),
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
    "path_decay": ("fraction", ""),
    "edge_channel_count": ("size", ""),
    "label_bonus": ("constant", ""),
    "normalize": ("flag", ""),
    **dict.fromkeys(["data_type", "container"], ("text", "")),
    "full_scale": ("positive", ""),
    **dict.fromkeys(["low_value", "high_value"], ("double", "")),
    "pixel_size": ("positive", "S"),
    "channel_names": ("text", "B"),
    "override_digests": ("digest", "V"),
    "override_numbers": ("count", "V"),
    "override_radius": ("radius", ""),
    "named_classes": ("count", "N"),
    "class_names": ("text", "N"),
    "coloured_classes": ("count", "O"),
    "class_colours": ("byte", "O3"),
}
_PATCHES = {
    "patch_whiteners": ("real", "KnwwD"),
    "patch_centres": ("real", "Kn"),
    "patch_log_scales": ("real", "K"),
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
    "neighbourhood_gain": ("constant", ""),
    "landmarks": ("real", "Mz"),
    "landmark_radii": ("real", "M"),
    "coefficients": ("real", "MK"),
    "class_biases": ("real", "K"),
}
_PIXEL_KERNEL = {
    "derivative_sigmas": ("sigma", "s"),
    "colour_sigma": ("sigma", ""),
    "derivative_units": ("unit", "u"),
    "pixel_gains": ("real", "g"),
    "pixel_landmarks": ("real", "mg"),
    "pixel_landmark_radii": ("real", "m"),
    "pixel_coefficients": ("real", "mK"),
    "pixel_class_biases": ("real", "K"),
}
_COLOUR = {"colour_centres": ("real", "KD"), "colour_gains": ("real", "KD")}
_APPEARANCE = {
    "appearance_prototypes": ("real", "QF"),
    "appearance_whitener": ("real", "FF"),
    "appearance_sigma": ("constant", ""),
    "max_distance": ("positive", ""),
}


class Entries:
    """Named arrays that are validated as they are read."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.arrays, self.sizes = arrays, {"3": 3}

    def get_array(self, name: str) -> Any:
        """Return entry `name` as it is stored."""
        if name not in self.arrays:
            raise ValueError(f"`{name}` is missing")
        try:
            return np.asarray(self.arrays[name])
        except ValueError as error:
            raise ValueError(f"`{name}` is not a plain array") from error

    def read(self, name: str, kind: str, axes: str = "") -> Any:
        """Return entry `name` as an array, or as a Python value if it has no `axes`."""
        array = self.get_array(name)
        expected = ", ".join(str(self.sizes.get(axis, axis)) for axis in axes)
        if array.ndim != len(axes) or any(
            self.sizes.setdefault(axis, size) != size or (size == 0 and axis not in _OPTIONAL_AXES)
            for axis, size in zip(axes, array.shape, strict=True)
        ):
            raise ValueError(f"`{name}` has shape {array.shape}; expected ({expected})")
        if kind == "text":
            return array.astype(str) if axes else str(array)
        dtype, minimum, maximum = _KINDS[kind]
        if array.dtype.kind not in ("iuf" if np.dtype(dtype).kind == "f" else "iu"):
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
    if "colour_centres" in entries.arrays:
        schema = _COLOUR
    else:
        schema = _PIXEL_KERNEL if "pixel_landmarks" in entries.arrays else {}
        if "landmarks" in entries.arrays:
            schema = schema | _PATCHES | _KERNEL
        schema = schema or _PATCHES | _LINEAR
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
        "`block_size` must be 1 with costs on pixels": values["block_size"] == 1
        or schema.keys().isdisjoint(["colour_centres", "pixel_landmarks"]),
        "`derivative_units` and `pixel_gains` must have an entry for each feature": (
            "pixel_landmarks" not in schema
            or 4 * entries.sizes["s"]
            == entries.sizes["u"]
            == entries.sizes["g"] - entries.sizes["D"]
        ),
        "`derivative_sigmas` must not descend": (
            np.diff(values.get("derivative_sigmas", ())) >= 0
        ).all(),
        "`numbers` must be distinct": len(set(values["numbers"].tolist())) == entries.sizes["K"],
        "`pixel_size` must be empty or a pair": entries.sizes["S"] in (0, 2),
        "`channel_names` must be empty or name each band": entries.sizes["B"]
        in (0, entries.sizes["C"]),
        "`override_numbers` must be among `numbers`": np.isin(
            values["override_numbers"], values["numbers"]
        ).all(),
        "`prototype_offsets` must rise from 0": (
            offsets is None
            or (offsets[0] == 0 and (np.diff(offsets, append=entries.sizes["P"]) > 0).all())
        ),
        "`landmarks` must have 3 columns for each of `embedding_axes`": (
            "landmarks" not in schema or entries.sizes["z"] == 3 * entries.sizes["d"]
        ),
    }
    for message, is_met in conditions.items():
        if not is_met:
            raise ValueError(message)
    return values
