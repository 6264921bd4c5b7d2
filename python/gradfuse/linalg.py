"""Linear algebra. Matrices are float32 or float64, and their leading axes are a batch."""

from ._core import _cholesky as cholesky
from ._core import _cholesky_ex as cholesky_ex
from ._core import _cross as cross
from ._core import _inv as inv
from ._core import _slogdet as slogdet
from ._core import _solve as solve
from ._core import _solve_triangular as solve_triangular
from ._core import _vector_norm as vector_norm

__all__ = [
    "cholesky",
    "cholesky_ex",
    "cross",
    "inv",
    "slogdet",
    "solve",
    "solve_triangular",
    "vector_norm",
]
