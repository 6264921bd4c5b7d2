"""Initialisers, which assign to a variable."""

from .._core import _init_constant as constant
from .._core import _init_kaiming_normal as kaiming_normal
from .._core import _init_kaiming_uniform as kaiming_uniform
from .._core import _init_normal as normal
from .._core import _init_uniform as uniform
from .._core import _init_xavier_normal as xavier_normal
from .._core import _init_xavier_uniform as xavier_uniform

__all__ = [
    "constant",
    "kaiming_normal",
    "kaiming_uniform",
    "normal",
    "uniform",
    "xavier_normal",
    "xavier_uniform",
]
