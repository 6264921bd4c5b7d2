"""What the operations with two results return."""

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
