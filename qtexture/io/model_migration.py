"""Convert the entries of earlier versions of the model file to those of the current one."""

from typing import Any

import numpy as np

from .._core.preprocessing import get_full_scale
from .model_schema import Entries


def migrate_entries(entries: Entries, version: int) -> Entries:
    """Return the entries of the current version that predict as `entries` of `version` did."""
    for old_version, migrate in (1, _migrate_version_1), (2, _migrate_version_2):
        if version <= old_version:
            entries = Entries(migrate(entries))
    return entries


def _describe_encoding(data_type: str, low: float, high: float) -> dict[str, Any]:
    """Return the entries of a `ValueEncoding`. Without `data_type`, the range tells the unit."""
    # A fraction of full scale may be one of 16 bits that holds fewer.
    container = "16-bit" if high <= 1.25 else "unscaled"
    return {
        "data_type": data_type,
        "container": "8-bit" if data_type == "uint8" else container,
        "full_scale": get_full_scale(data_type or float),
        "low_value": low,
        "high_value": high,
    }


def _migrate_version_2(entries: Entries) -> dict[str, Any]:
    """Return the entries of version 3. Version 2 stored no data type and no metadata."""
    offset = entries.read("band_offset", "double", "C")
    half_width = entries.read("band_radius", "positive", "C") / 3
    return {
        **_describe_encoding("", (offset - half_width).min(), (offset + half_width).max()),
        "normalize": 0,
        "pixel_size": np.empty(0),
        "channel_names": np.empty(0, str),
        "override_digests": np.empty(0, np.uint64),
        "override_numbers": np.empty(0, np.int64),
        "override_radius": 0,
        "path_decay": 1,
        "edge_channel_count": 3,
        "label_bonus": 0.5,
        "neighbourhood_gain": 1.5,
        **{name: entries.get_array(name) for name in entries.arrays},
    }


def _migrate_version_1(entries: Entries) -> dict[str, Any]:
    """Return the entries of version 2 that predict as those of version 1 did."""
    channel_count = entries.sizes["D"] = entries.read("channels", "size")
    if channel_count not in (1, 3):
        raise ValueError(f"`channels` is {channel_count}; expected 1 or 3")
    # Version 1 filtered RGB or grey; now the filters apply to the opponent channels.
    axes = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]).T / np.sqrt([3, 2, 6])
    axes = axes if channel_count == 3 else np.array([[3**0.5]])
    to_opponent = np.linalg.inv(axes).T
    bank = {name: filters @ to_opponent for name, filters in entries.read_bank().items()}
    dtype = entries.read("dtype", "text")
    full_scale = get_full_scale(dtype)
    bright = entries.read("white", "positive") / full_scale / entries.read("gain", "positive")
    cell_size, slopes = entries.read("cell", "size"), entries.read("slopes", "real", "PF")
    return {
        **_describe_encoding(dtype, 0, bright),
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
