"""Directories of the checkout. Uses only the standard library."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIGURES = ROOT / "figures"
DATA = ROOT / "data"
USER_FIGURES = ROOT / "build" / "figures"  # figures of a user's images, which git ignores
