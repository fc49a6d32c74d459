"""One self-contained HTML page. Each function escapes its text, and returns HTML."""

import base64
import math
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
import pandas as pd

from . import __version__
from ._core.arrays import Array
from .io.atomic import PathLike, atomic_write
from .io.overwriting import check_replaceable, get_signature

_MAX_TABLE_ROWS = 400
_BIN_COUNT = 24
_PLOT_WIDTH, _PLOT_HEIGHT, _PLOT_MARGIN = 380, 150, 36  # in CSS pixels
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 1000px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.6em; border-bottom: 1px solid #ccc }
p { white-space: pre-line }
.table { overflow-x: auto; margin: 1em 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 2px 12px; border-bottom: 1px solid #e4e4e4; text-align: right }
.figures { display: flex; flex-wrap: wrap; gap: 20px }
figure { margin: 0; width: 480px; max-width: 100% }
figcaption { overflow-wrap: anywhere }
img, svg { display: block; width: 100%; font-size: 11px }
"""


def write_report(path: PathLike, title: str, html: str, force: bool) -> None:
    """Write a page of `html`, which loads no other file and runs no script."""
    check_replaceable(path, "report", force)
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        f'<meta name="generator" content="{get_signature("report")}">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head><body>",
        f"<h1>{escape(title)}</h1>",
        html,
        f"<p>qtexture {__version__}</p></body></html>\n",
    ]
    with atomic_write(path) as temporary:
        temporary.write_text("\n".join(lines), encoding="utf-8", errors="backslashreplace")


def format_section(title: str, *html: str) -> str:
    """Return a heading, and `html` below it."""
    return "\n".join([f"<h2>{escape(title)}</h2>", *html])


def format_paragraph(text: str) -> str:
    """Return a paragraph that keeps the line breaks of `text`."""
    return f"<p>{escape(text)}</p>"


def format_table(table: pd.DataFrame) -> str:
    """Return a table of the first rows, without the index."""
    shown = table.head(_MAX_TABLE_ROWS)
    html = shown.to_html(index=False, na_rep="", float_format=format_number, border=0)
    if omitted_count := len(table) - len(shown):
        html += format_paragraph(f"{omitted_count} more rows are not shown.")
    return f'<div class="table">{html}</div>'


def format_number(value: float) -> str:
    """Return `value` to about three digits, as plain text."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".removesuffix(".")


def format_figures(figures: Iterable[tuple[str, str]]) -> str:
    """Return a grid of figures, each the HTML of an image or a histogram and a plain caption."""
    html = (f"<figure>{f}<figcaption>{escape(text)}</figcaption></figure>" for f, text in figures)
    return f'<div class="figures">{"".join(html)}</div>'


def format_image(jpeg: bytes) -> str:
    """Return an embedded overlay."""
    return f'<img alt="overlay" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'


def format_histogram(sizes: Array, color: Sequence[int], axis_title: str) -> str:
    """Return an SVG histogram of positive `sizes`, on a logarithmic axis."""
    low, high = math.log10(sizes.min() / 1.2), math.log10(sizes.max() * 1.2)
    counts = np.histogram(np.log10(sizes), _BIN_COUNT, (low, high))[0]
    bar_width, fill = _PLOT_WIDTH / _BIN_COUNT, bytes(color).hex()
    shapes = [
        f'<rect x="{index * bar_width:.1f}" y="{-height:.1f}" width="{bar_width - 1:.1f}" '
        f'height="{height:.1f}" fill="#{fill}" stroke="#444" stroke-width="0.5"/>'
        for index, height in enumerate(counts / counts.max() * _PLOT_HEIGHT)
        if height > 0
    ]

    def add_text(x: float, y: float, text: str, anchor: str = "middle") -> None:
        shapes.append(f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>')

    multiples: Sequence[int] = (1, 2, 5)  # of each power of 10 that get a tick
    if high - low < 0.6:
        multiples = range(1, 10)
    elif high - low >= 3:
        multiples = (1,)
    for exponent in range(math.floor(low), math.ceil(high)):
        for tick in (multiple * 10.0**exponent for multiple in multiples):
            x = (math.log10(tick) - low) / (high - low) * _PLOT_WIDTH
            if 0 <= x <= _PLOT_WIDTH:
                shapes.append(f'<path d="M{x:.1f} 0v4" stroke="#222"/>')
                add_text(x, 15, f"{tick:g}")
    add_text(_PLOT_WIDTH / 2, 30, axis_title)
    add_text(-4, 0, "0", "end")
    add_text(-4, 8 - _PLOT_HEIGHT, str(counts.max()), "end")
    shapes.append(f'<path d="M0 {-_PLOT_HEIGHT}V0H{_PLOT_WIDTH}" fill="none" stroke="#222"/>')
    width, height = _PLOT_WIDTH + 2 * _PLOT_MARGIN, _PLOT_HEIGHT + _PLOT_MARGIN + 8
    view_box = f"{-_PLOT_MARGIN - 10} {-_PLOT_HEIGHT - 8} {width} {height}"
    return f'<svg role="img" viewBox="{view_box}">{"".join(shapes)}</svg>'
