"""CSV and Markdown output."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

FORMULA_START = r"[=+\-@\t\r]"  # a spreadsheet evaluates text that starts with one of these

type Parameters = Mapping[str, Any] | None


def add_parameters(table: pd.DataFrame, parameters: Parameters) -> pd.DataFrame:
    """Return `table` with a constant column for each of `parameters` that it does not have."""
    missing = {name: value for name, value in (parameters or {}).items() if name not in table}
    return table.assign(**missing)


def save_csv(table: pd.DataFrame, path: Path, parameters: Parameters = None) -> None:
    """Write `table`, with the scalar `parameters` that produced it, and its seed, as columns.

    Text that a spreadsheet would evaluate gets a leading quote.
    """
    table = add_parameters(table, parameters)
    path.parent.mkdir(parents=True, exist_ok=True)
    table = table.replace(f"^({FORMULA_START})", r"'\1", regex=True)
    table.to_csv(path, index=False, float_format="%.6g", lineterminator="\n")


def load_csv(path: Path) -> pd.DataFrame:
    """Read a table that `save_csv` wrote."""
    text_columns = dict.fromkeys(["set", "method", "image"], str)
    table = pd.read_csv(path, dtype=text_columns, keep_default_na=False, na_values=[""])
    return table.replace(f"^'(?={FORMULA_START})", "", regex=True)


def update_csv(new_rows: pd.DataFrame, path: Path, parameters: Parameters = None) -> pd.DataFrame:
    """Replace the file's rows for each (set, method) in `new_rows`; return the whole table."""
    keys, new_rows = ["set", "method"], add_parameters(new_rows, parameters)
    if path.exists():
        old_rows = load_csv(path)
        is_replaced = old_rows.set_index(keys).index.isin(new_rows.set_index(keys).index)
        new_rows = pd.concat([old_rows[~is_replaced], new_rows])
    table = new_rows.sort_values(keys, kind="stable", ignore_index=True)
    save_csv(table, path)
    return table


def format_table(table: pd.DataFrame) -> str:
    """Return `table` as Markdown, with floats to three decimals and missing values blank."""
    # DataFrame.to_markdown pads every column to its widest entry, and does not escape "|".

    def format_value(value: object) -> str:
        if pd.isna(value):
            return ""
        text = f"{value:z.3f}" if isinstance(value, float) else str(value)
        return text.replace("|", r"\|").replace("\n", " ")

    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join("| " + " | ".join(map(format_value, row)) + " |" for row in rows)


def save_markdown(path: Path, title: str, *parts: str | pd.DataFrame) -> None:
    """Write a page of paragraphs and tables."""
    path.parent.mkdir(parents=True, exist_ok=True)
    texts = [part if isinstance(part, str) else format_table(part) for part in parts]
    path.write_text("\n\n".join([f"# {title}", *texts]) + "\n", encoding="utf-8")


def escape_markdown(text: str) -> str:
    """Return a user's text on one line, with Markdown's and HTML's special characters escaped."""
    return re.sub(r"([\\`*_\[\]<>&#~])", r"\\\1", " ".join(text.split()))


def format_count(count: float, noun: str) -> str:
    """Return, for example, "1 class" or "3 classes"."""
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count} {noun if count == 1 else plural}"


def format_range(values: pd.Series, digits: int = 2) -> str:
    """Return "median (minimum to maximum)"."""
    median, low, high = (f"{value:z.{digits}f}" for value in values.agg(["median", "min", "max"]))
    return f"{median} ({low} to {high})"
