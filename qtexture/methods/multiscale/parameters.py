"""The types that make up a fitted model: all that the model file needs of this package."""

from .adaptation import ImageProfile, ValueEncoding
from .anomaly import AnomalyModel
from .class_model import ClassModel
from .decoding import DecoderParameters
from .discriminants import ColourClassifier, LinearClassifier
from .embedding import CellClassifier, Embedding
from .intensity import ChannelTransform
from .kernel_ridge import KernelExpansion
from .overrides import LabelOverrides
from .patches import PatchModels
from .pixel_classifier import PixelClassifier, PixelEmbedding
from .prediction import FittedModel
from .working_image import Grid

__all__ = [
    "AnomalyModel",
    "FittedModel",
    "ImageProfile",
    "LabelOverrides",
    "ValueEncoding",
    "ChannelTransform",
    "ClassModel",
    "DecoderParameters",
    "Embedding",
    "Grid",
    "CellClassifier",
    "ColourClassifier",
    "KernelExpansion",
    "PixelClassifier",
    "PixelEmbedding",
    "LinearClassifier",
    "PatchModels",
]
