"""The training images of the model files in tests/data, which the releases wrote."""

import numpy as np
from skimage import data


def load_training_image(name):
    if name in ("grey", "compact"):
        return np.hstack([data.brick()[:, :170], data.grass()[:, :170], data.gravel()[:, :172]])
    if name == "many_bands":
        y, x = np.indices((96, 120))
        spectra = np.sin(np.outer([1, 2, 3], np.linspace(0, 3, 40)))
        classes = np.digitize(x + y // 2, [60, 110])
        noise = np.random.default_rng(0).normal(0, 300, (96, 120, 40))
        return (8000 + 2000 * spectra[classes] + noise).astype(np.uint16)
    if name == "twelve_bits":
        return data.coins().astype(np.uint16) * 16
    return data.immunohistochemistry() if name in ("colour", "dispersed") else data.coffee()
