"""Jacobians and Hessians that cost about as much as their non-zeros."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from . import _core
from ._arguments import as_tensors, differentiable
from ._compile import Compiled, name_of
from ._core import Tensor
from ._errors import ShapeError

__all__ = ["Derivative", "Matrix", "Pattern", "Sweeps", "hessian", "jacobian"]


@dataclass(frozen=True, eq=False)
class Pattern:
    """Which entries of a matrix are stored, in compressed sparse row (CSR) form.

    `shape` has the numbers of rows and of columns.
    The columns of row `i` are `columns[row_starts[i] : row_starts[i + 1]]`, and rise.
    """

    shape: tuple[int, int]
    row_starts: Tensor
    columns: Tensor

    def rows(self) -> Tensor:
        """The row of each entry."""
        return _core._sparse_rows(self.shape, self.row_starts, self.columns)

    def to_svg(self) -> str:
        """A picture. In that of a large matrix, a dot stands for a block that has any entry."""
        return _core._sparse_svg(self.shape, self.row_starts, self.columns)

    def _repr_svg_(self) -> str:
        return self.to_svg()


@dataclass(frozen=True, eq=False)
class Matrix:
    """A pattern's `shape`, `row_starts` and `columns`, and in `values` a number for each entry.

    `matrix @ vector` is their product.
    """

    shape: tuple[int, int]
    row_starts: Tensor
    columns: Tensor
    values: Tensor

    def pattern(self) -> Pattern:
        """Its entries without their values. It shares the matrix's tensors."""
        return Pattern(self.shape, self.row_starts, self.columns)

    def to_dense(self) -> Tensor:
        """A tensor of the whole shape, with zeros where there is no entry."""
        return _core._sparse_to_dense(self.shape, self.row_starts, self.columns, self.values)

    def to_scipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_array`."""
        if self.values.ndim != 1:
            raise ShapeError(f"to_scipy: needs one matrix, but got values of {self.values.shape}")
        parts = tuple(part.cpu().numpy() for part in (self.values, self.columns, self.row_starts))
        return importlib.import_module("scipy.sparse").csr_array(parts, self.shape, copy=True)

    def __matmul__(self, vector: Any) -> Tensor:
        given = vector if isinstance(vector, Tensor | _core.Variable) else _core.tensor(vector)
        return _core._sparse_matmul(self.shape, self.row_starts, self.columns, self.values, given)


class Sweeps(NamedTuple):
    """How many directions one call takes through the function, `forward` and in `reverse`."""

    forward: int
    reverse: int


class Derivative:
    """A compiled function with the parameters of the original one, which gives a `Matrix`."""

    def __init__(
        self, fn: Callable[..., Any], triangle: str | None, x: Any, args: tuple[Any, ...]
    ) -> None:
        name_of("sparse.hessian" if triangle else "sparse.jacobian", fn)
        self._fn = Compiled(fn, dynamic=False)
        self._known = _core._SparseCore(triangle)
        self._known.analyze(self._body, differentiable(x), args)

    def _body(self, x: Any, args: tuple[Any, ...]) -> Any:
        return as_tensors(self._fn(x, *args))

    def __call__(self, x: Any, /, *args: Any) -> Matrix:
        (shape, row_starts, columns), values = self._known.call(self._body, differentiable(x), args)
        return Matrix(shape, row_starts, columns, values)

    def pattern(self) -> Pattern:
        """The pattern for the latest arguments, which at first are the example's."""
        return Pattern(*self._known.pattern())

    def sweeps(self) -> Sweeps:
        """Those for the latest arguments. The cost of a call follows them."""
        return Sweeps(*self._known.sweeps())


def jacobian(f: Callable[..., Any], x: Any, /, *args: Any) -> Derivative:
    """The Jacobian of `f(x, *args)` in `x`, as a function. The arguments here are examples.

    `x` and the result are trees, whose numbers are the columns and the rows in the order of
    `tree.flatten`. The pattern holds for all values of the floats. It is found again if sizes or
    indices change.
    """
    return Derivative(f, None, x, args)


def hessian(
    f: Callable[..., Any],
    x: Any,
    /,
    *args: Any,
    triangle: Literal["both", "lower", "upper"] = "both",
) -> Derivative:
    """The same for the Hessian of a scalar. A triangle includes the diagonal."""
    return Derivative(f, triangle, x, args)
