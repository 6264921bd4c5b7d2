"""Optimisers, with PyTorch's formulas and defaults. Each is a tree, so a step can be compiled."""

from ._core import _SGD as SGD
from ._core import _Adam as Adam

__all__ = ["SGD", "Adam"]
