"""The fit without markers. `fitting` reads top-down."""

from .clustering import ClassCountBounds
from .fitting import fit_unsupervised, has_sharp_classes

__all__ = ["ClassCountBounds", "fit_unsupervised", "has_sharp_classes"]
