"""Derivatives of functions, with JAX's signatures."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import _core
from ._errors import AutodiffError


def _chosen(argnums: int | Sequence[int], count: int) -> list[int]:
    given = [argnums] if isinstance(argnums, int) else argnums
    positions = [i % count for i in given if -count <= i < count]
    if len(set(positions)) != len(given):
        raise AutodiffError(
            f"grad: argnums must name each of {count} positional arguments at most once, "
            f"but got {argnums}"
        )
    return positions


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that returns `fun`'s scalar result and its gradient.

    The gradient is a tree shaped like the chosen argument, or a tuple of those. With `has_aux`,
    `fun` returns a pair of its result and anything else, and that pair is the value.
    """

    @functools.wraps(fun, updated=())
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        positions = _chosen(argnums, len(args))
        aux = None

        def body(inputs: dict[int, Any]) -> Any:
            nonlocal aux
            result = fun(*(inputs.get(i, arg) for i, arg in enumerate(args)), **kwargs)
            if not has_aux:
                return result
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise AutodiffError("grad: with has_aux, the function must return a pair")
            aux = result[1]
            return result[0]

        # In a tree a number is static, so one that is to be differentiated becomes a tensor.
        inputs = {
            i: _core.tensor(args[i]) if isinstance(args[i], int | float) else args[i]
            for i in positions
        }
        value, found = _core._differentiate(body, inputs)
        gradient = found[positions[0]] if isinstance(argnums, int) else tuple(found.values())
        return (value, aux) if has_aux else value, gradient

    return both


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `value_and_grad`, but gives the gradient alone, or with `has_aux` (gradient, aux)."""
    both = value_and_grad(fun, argnums, has_aux)

    @functools.wraps(fun, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, found = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return gradient
