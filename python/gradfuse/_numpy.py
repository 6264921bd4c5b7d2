"""How NumPy's functions take tensors, and how anything that NumPy takes becomes one."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np

from ._core import DType, Tensor, Variable, get_default_dtype
from ._errors import DTypeError, ShapeError

_Array = np.ndarray[Any, Any]

# The ufuncs behind an array's operators, and the methods that serve when a tensor is on the right.
_COMPARISONS: dict[Any, str] = {
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}
_REFLECTED: dict[Any, str] = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.left_shift: "__rlshift__",
    np.right_shift: "__rrshift__",
} | _COMPARISONS


class ForeignArray(Protocol):
    """What the operators take beside tensors and numbers."""

    @property
    def __array_interface__(self) -> Any: ...


def _as_arrays(value: Any, convert: Callable[[Any], Any] = np.asarray) -> Any:
    if isinstance(value, Tensor | Variable):
        return convert(value)
    if type(value) is dict:
        return {key: _as_arrays(item, convert) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_as_arrays(item, convert) for item in value)
    return value


def apply_ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """An operator gives a tensor, and keeps its gradient. All else works on arrays."""
    is_operator = ufunc in _REFLECTED and method == "__call__" and not options
    if is_operator and isinstance(inputs[0], np.ndarray | np.generic):
        # For a comparison, NumPy has made an array of its scalar, which is to stay a plain number.
        left = np.asarray(inputs[0])[()] if ufunc in _COMPARISONS else inputs[0]
        return getattr(inputs[1], _REFLECTED[ufunc])(left)
    return getattr(ufunc, method)(*_as_arrays(inputs), **_as_arrays(options))


def apply_function(
    _: Any, function: Callable[..., Any], _types: Any, args: Any, options: Any
) -> Any:
    """It works on arrays, but for the questions that need no values."""
    # This is the function without its dispatch, which would come back here.
    plain = getattr(function, "_implementation", function)
    if function in (np.shape, np.ndim):
        return plain(*args, **options)
    convert = np.asarray if function is not np.size else lambda x: np.broadcast_to(0, x.shape)
    return plain(*_as_arrays(args, convert), **_as_arrays(options, convert))


def _from_objects(array: _Array, floating: bool) -> _Array:
    for item in array.flat:
        if not isinstance(item, Real | np.bool_) and not hasattr(item, "__float__"):
            raise DTypeError(f"tensor: needs numbers, but got a {type(item).__name__}")
    if floating or not all(isinstance(item, Integral | np.bool_) for item in array.flat):
        return array.astype(np.float64)
    for dtype in (np.int64, np.uint64):
        if all(np.iinfo(dtype).min <= item <= np.iinfo(dtype).max for item in array.flat):
            return array.astype(dtype)
    raise DTypeError("tensor: needs numbers that fit in 64 bits, but got a larger int")


def _integers_in(data: Any) -> Any:
    """The same nesting with Python's own integers, or None if it holds anything else."""
    if not isinstance(data, list | tuple):
        array = np.asarray(data)
        return array.tolist() if array.dtype.kind in "biu" else None
    parts = []
    for part in data:
        parts.append(_integers_in(part))
        if parts[-1] is None:
            return None
    return parts


def plain_array(data: Any, dtype: DType | None) -> _Array:
    """The same numbers in an array that can be borrowed. `dtype` is what they are to become."""
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ShapeError(f"tensor: the lists must nest equally deep, but {error}") from error
    floating = dtype is not None and (dtype.is_floating_point or dtype.is_complex)
    if array.dtype == np.float64 and array.size > 0 and (exact := _integers_in(data)) is not None:
        # NumPy has rounded them, since it promotes uint64 and a signed integer to a float.
        array = np.array(exact, object)
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "O":
        return _from_objects(array, floating)
    wanted: Any = array.dtype.newbyteorder("=")
    if kind == "f" and size > 8:
        wanted = np.float64
    elif array.dtype.name.startswith(("bfloat", "float8")):
        wanted = np.float32
    elif kind == "c" and not isinstance(data, np.ndarray | np.generic) and dtype is None:
        wanted = np.complex128 if get_default_dtype() == DType.float64 else np.complex64
    elif kind == "c" and size > 16:
        wanted = np.complex128
    elif kind not in "biufc":
        got = "a str" if kind == "U" else f"an array of {array.dtype}"
        raise DTypeError(f"tensor: needs numbers, but got {got}")
    return np.require(array, wanted, ["ALIGNED"])
