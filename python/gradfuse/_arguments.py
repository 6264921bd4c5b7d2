"""How transforms choose the arguments of a function, and set a part of its result aside."""

from collections.abc import Callable, Sequence
from typing import Any

from . import _core
from ._errors import AutodiffError


def chosen(name: str, argnums: int | Sequence[int], count: int) -> list[int]:
    given = [argnums] if isinstance(argnums, int) else argnums
    positions = [i % count for i in given if -count <= i < count]
    if len(set(positions)) != len(given):
        raise AutodiffError(
            f"{name}: argnums must name each of {count} positional arguments at most once, "
            f"but got {argnums}"
        )
    return positions


def map_floats(fn: Callable[[Any], Any], value: Any) -> Any:
    """Replaces the floats in tuples, lists and dicts. Those in objects are settings, and stay."""
    if isinstance(value, float | complex):
        return fn(value)
    if type(value) in (tuple, list):
        return type(value)(map_floats(fn, child) for child in value)
    if type(value) is dict:
        return {key: map_floats(fn, child) for key, child in value.items()}
    return value


def as_tensors(value: Any) -> Any:
    """In a tree a float is static, and would come back from a transform as if it were a result."""
    return map_floats(_core.tensor, value)


def returning_tensors(fn: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: as_tensors(fn(*args))


def differentiable(argument: Any) -> Any:
    """An int becomes a tensor too, for which the transform then has an error."""
    return _core.tensor(argument) if isinstance(argument, int) else as_tensors(argument)


def pair(name: str, role: str, result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise AutodiffError(
            f"{name}: {role} must return a pair, but returned a {type(result).__name__}"
        )
    return result[0], result[1]


class Call:
    """One call of `fun`, as a function of the `inputs`: some of its arguments, by position."""

    def __init__(
        self,
        name: str,
        fun: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: int | Sequence[int],
        has_aux: bool,
    ) -> None:
        self._name, self._fun, self._args, self._kwargs = name, fun, args, kwargs
        self._argnums, self._has_aux = argnums, has_aux
        self.inputs = {i: differentiable(args[i]) for i in chosen(name, argnums, len(args))}
        self.result: Any = None
        self._aux: Any = None

    def __call__(self, inputs: dict[int, Any] | tuple[Any, ...]) -> Any:
        given = inputs if isinstance(inputs, dict) else dict(enumerate(inputs))
        self.result = self._fun(
            *(given.get(i, arg) for i, arg in enumerate(self._args)), **self._kwargs
        )
        if self._has_aux:
            self.result, self._aux = pair(self._name, "with has_aux, the function", self.result)
        self.result = as_tensors(self.result)
        return self.result

    def like_argnums(self, by_position: dict[int, Any]) -> Any:
        values = tuple(by_position.values())
        return values[0] if isinstance(self._argnums, int) else values

    def aux(self) -> tuple[Any, ...]:
        """What follows the transform's own results."""
        return (self._aux,) if self._has_aux else ()
