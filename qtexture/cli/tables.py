"""The tables of classes and objects. Importing this module imports pandas, which is slow."""

import argparse
from pathlib import Path

import pandas as pd

from ..io.overwriting import OutputKind, is_result
from ..io.raster import Raster
from ..io.writing import write_table
from ..measure import add_page_columns


def add_file_columns(table: pd.DataFrame, path: Path, raster: Raster) -> pd.DataFrame:
    """Add the file, the page and sizes in the file's unit, and number the bands as stored."""
    band_columns = {
        f"mean_band_{position}": f"mean_band_{band + 1}"
        for position, band in enumerate(raster.bands, 1)
    }
    table = table.rename(columns=band_columns)
    table = table.loc[:, ~table.columns.duplicated()]  # --bands may repeat a band
    table = add_page_columns(table, raster.metadata, raster.page)
    table.insert(0, "file", str(path))
    return table


def join_tables(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `parts`. If any has pages, a single image is page 1."""
    table = pd.concat(parts, ignore_index=True)
    if "page" in table:
        table.insert(1, "page", table.pop("page").fillna(1).astype(int))
    return table


def save_table(kind: OutputKind, table: pd.DataFrame, args: argparse.Namespace) -> None:
    """Write `--table` or `--objects`. With `--page`, the rows of the files' other pages stay."""
    path = getattr(args, kind)
    if args.page and "page" in table and is_result(path, kind):
        text_types = {"file": str, "name": str}
        earlier = pd.read_csv(path, dtype=text_types, keep_default_na=False, na_values=[""])
        # `write_table` puts an apostrophe before a name that looks like a formula.
        file_names = table["file"].str.removeprefix("'")
        is_kept = earlier["file"].str.removeprefix("'").isin(file_names)
        is_kept &= earlier.get("page", args.page) != args.page
        if is_kept.any():
            table = join_tables([earlier[is_kept], table]).sort_values("page", kind="stable")
    write_table(path, table, args.force)
