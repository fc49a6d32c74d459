"""The types that make up a fitted model: all that the model file needs of this package."""

from .adaptation import ImageProfile, ValueEncoding
from .anomaly import AnomalyModel
from .class_model import ClassModel
from .decoding import DecoderParameters
from .discriminants import LinearClassifier
from .embedding import Embedding
from .intensity import ChannelTransform
from .kernel_ridge import KernelClassifier
from .overrides import LabelOverrides
from .patches import PatchModels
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
    "KernelClassifier",
    "LinearClassifier",
    "PatchModels",
]
