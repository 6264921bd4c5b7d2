"""What the operations with several results return."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ._core import Tensor


class Sorted(NamedTuple):
    values: "Tensor"
    indices: "Tensor"


class CholeskyResult(NamedTuple):
    L: "Tensor"
    info: "Tensor"


class LogDeterminant(NamedTuple):
    sign: "Tensor"
    logabsdet: "Tensor"


class SolveResult(NamedTuple):
    result: "Tensor"
    info: "Tensor"


class InverseResult(NamedTuple):
    inverse: "Tensor"
    info: "Tensor"


class Eigenpairs(NamedTuple):
    eigenvalues: "Tensor"
    eigenvectors: "Tensor"


class SingularTriples(NamedTuple):
    U: "Tensor"
    S: "Tensor"
    Vh: "Tensor"


class QrFactors(NamedTuple):
    Q: "Tensor"
    R: "Tensor"


class LuFactors(NamedTuple):
    LU: "Tensor"
    pivots: "Tensor"


class LeastSquares(NamedTuple):
    solution: "Tensor"
    residuals: "Tensor"
    rank: "Tensor"
    singular_values: "Tensor"


class Unique(NamedTuple):
    values: "Tensor"
    inverse_indices: "Tensor"
    counts: "Tensor"
