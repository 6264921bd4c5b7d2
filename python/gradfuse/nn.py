"""Layers and models, with PyTorch's field names, weight layouts and initialisers."""

from ._core import _cast as cast
from ._modules import init as init
from ._modules.layers import (
    BatchNorm1d,
    BatchNorm2d,
    Conv1d,
    Conv2d,
    Conv3d,
    Dropout,
    Embedding,
    GroupNorm,
    LayerNorm,
    Linear,
    RMSNorm,
)
from ._modules.module import Module, Sequential
from ._modules.sequences import GRU, LSTM, MultiheadAttention

__all__ = [
    "GRU",
    "LSTM",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "Dropout",
    "Embedding",
    "GroupNorm",
    "LayerNorm",
    "Linear",
    "Module",
    "MultiheadAttention",
    "RMSNorm",
    "Sequential",
    "cast",
    "init",
]
