"""Texture segmentation without pretrained weights, and a reproduction of Shi and Funt (2007)."""

import lazy_loader

__version__ = "0.3.0"

# Names load on first use, so that `qtexture --help` does not import Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
