"""The fit to markers. docs/markers-method.md describes it."""

from .fitting import fit_supervised, predict_left_out
from .resolution import MarkedSource, limit_factor
from .samples import Markers

__all__ = ["MarkedSource", "Markers", "fit_supervised", "limit_factor", "predict_left_out"]
