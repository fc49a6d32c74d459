"""The fit to markers. docs/markers-method.md describes it."""

from .fitting import fit_supervised, predict_left_out
from .samples import Markers

__all__ = ["Markers", "fit_supervised", "predict_left_out"]
