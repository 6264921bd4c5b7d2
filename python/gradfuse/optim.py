"""Optimisers, with PyTorch's formulas and defaults. Each is a tree, so a step can be compiled."""

from ._core import _LBFGS as LBFGS
from ._core import _SGD as SGD
from ._core import _Adagrad as Adagrad
from ._core import _Adam as Adam
from ._core import _AdamW as AdamW
from ._core import _clip_grad_norm as clip_grad_norm
from ._core import _grad_norm as grad_norm
from ._core import _RMSprop as RMSprop
from ._core import _Schedule as Schedule

__all__ = [
    "LBFGS",
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "RMSprop",
    "Schedule",
    "clip_grad_norm",
    "grad_norm",
]
