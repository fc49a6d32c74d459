"""The types that make up a fitted model: all that the model file needs of this package."""

from .appearance import AppearanceModel
from .class_model import ClassModel
from .decoding import DecoderParameters
from .discriminants import LinearClassifier
from .embedding import Embedding
from .intensity import ChannelTransform
from .kernel_ridge import KernelClassifier
from .patches import PatchModels
from .working_image import Grid

__all__ = [
    "AppearanceModel",
    "ChannelTransform",
    "ClassModel",
    "DecoderParameters",
    "Embedding",
    "Grid",
    "KernelClassifier",
    "LinearClassifier",
    "PatchModels",
]
