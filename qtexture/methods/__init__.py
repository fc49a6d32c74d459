"""The registry of methods and their capabilities. It imports no method until one is requested.

A method that supports models runs through its `pipeline` module. Each other method's module has
`segment(image, valid_mask, n_classes, rng, *, <options>)`:

- `image` is (H, W, 3) float32, C-ordered and finite, with white near 1. It must not be modified.
- `valid_mask` is None, or (H, W) and False at invalid pixels. Those hold copies of valid pixels,
  so filters may cross them, but no statistic may include them.
- `n_classes` is a positive integer or None, and `rng` is a NumPy generator.

It returns (H, W) non-negative integer labels, in any order.
"""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType


@dataclass(frozen=True)
class Method:
    """A method's module name and capabilities."""

    module_name: str
    max_classes: int = 1000
    estimates_class_count: bool = True
    supports_models: bool = False  # `fit`, markers, tiles, and any number of bands

    def load_module(self) -> ModuleType:
        """Import the module that implements the method."""
        return import_module(f".{self.module_name}", __name__)


METHODS = {
    "multiscale": Method("multiscale", max_classes=300, supports_models=True),
    "shi-funt": Method("shi_funt"),
    "schettini-pessina": Method("schettini_pessina", estimates_class_count=False),
    "hoang": Method("hoang"),
    "panjwani-healey": Method("panjwani_healey"),
}
DEFAULT_METHOD = "multiscale"
