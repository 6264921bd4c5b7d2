"""Functions whose derivatives are computed in another way, with JAX's signatures."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from .. import _core, tree
from .._arguments import chosen, map_floats, pair
from .._errors import AutodiffError
from .._wrapper import Rebuild, Wrapper, wrap


def checkpoint(fun: Callable[..., Any]) -> Callable[..., Any]:
    """A function like `fun` whose backward pass computes it again, and so keeps only its inputs."""

    def recomputed(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return _core._checkpoint(lambda: fun(*args, **kwargs))

    return wrap(fun, recomputed, "checkpoint")


class _Custom(Wrapper):
    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        self._wrap(fun)
        self._nondiff_argnums = nondiff_argnums
        self._rules: tuple[Callable[..., Any], ...] = ()

    def _recipe(self) -> tuple[Rebuild, Any]:
        settings = type(self), self._nondiff_argnums, self._rules
        return self._copier("_nondiff_argnums", "_rules"), settings

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        """In a class it takes no `self`, for which its rules would have no place."""
        return self

    def _split(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[list[Any], tuple[Any, ...], Callable[[tuple[Any, ...]], list[Any]]]:
        """The arguments with no derivative, the others, and what merges others with the first."""
        name = type(self).__name__
        if not self._rules:
            raise AutodiffError(f"{name}: needs its rule before it is called, but got none")
        if inspect.isfunction(self._fn):
            bound = inspect.signature(self._fn, follow_wrapped=False).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if kwargs:
            raise AutodiffError(f"{name}: needs arguments that have positions, but got {[*kwargs]}")
        fixed = sorted(chosen(name, self._nondiff_argnums, len(args)))

        def merge(values: tuple[Any, ...]) -> list[Any]:
            rest = iter(values)
            return [arg if i in fixed else next(rest) for i, arg in enumerate(args)]

        varying = tuple(arg for i, arg in enumerate(args) if i not in fixed)
        return [args[i] for i in fixed], varying, merge


class custom_jvp(_Custom):
    """A function like `fun` whose derivative is the rule that `defjvp` gives it."""

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        """`jvp(*nondiff, primals, tangents)` returns a pair of the result and its tangent."""
        self._rules = (jvp,)
        return jvp

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        fixed, varying, merge = self._split(args, kwargs)

        def tangent(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> Any:
            # A plain number is a constant.
            tangents = tuple(
                0 if type(t) is int else map_floats(lambda _: 0.0, t) for t in tangents
            )
            return pair("custom_jvp", "the rule", self._rules[0](*fixed, primals, tangents))[1]

        return _core._custom_jvp(lambda values: self._fn(*merge(values)), tangent, varying)


class custom_vjp(_Custom):
    """A function like `fun` whose gradient comes from the functions that `defvjp` gives it."""

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` returns a pair of the result and any residuals.

        `bwd(*nondiff, residuals, cotangent)` returns a tuple with a gradient, or None for zeros,
        for each other argument.
        """
        self._rules = (fwd, bwd)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        fixed, varying, merge = self._split(args, kwargs)

        def gradients(primals: tuple[Any, ...], cotangent: Any) -> Any:
            residuals = pair("custom_vjp", "fwd", self._rules[0](*merge(primals)))[1]
            found = self._rules[1](*fixed, residuals, cotangent)
            if not isinstance(found, tuple | list) or len(found) != len(primals):
                raise AutodiffError(
                    f"custom_vjp: bwd must return a tuple of {len(primals)} gradients, "
                    "but returned another value"
                )
            return tuple(
                tree.map(_core.zeros_like, primal)
                if gradient is None or isinstance(primal, int | float)
                else gradient
                for primal, gradient in zip(primals, found, strict=True)
            )

        return _core._custom_vjp(lambda values: self._fn(*merge(values)), gradients, varying)
