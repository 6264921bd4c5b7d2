"""Compiling functions to fused machine code."""

import functools
import types
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, overload

from . import _core
from ._errors import GraphCaptureError, InvalidBackend

__all__ = ["Compiled", "GraphCaptureError", "InvalidBackend", "compile"]

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _Options(TypedDict, total=False):
    backend: str
    dynamic: bool | None
    fullgraph: bool
    recompile_limit: int
    name: str
    disable: bool


class Compiled(Generic[_P, _R]):
    """What `compile` returns."""

    def __init__(
        self,
        fn: Callable[_P, _R],
        *,
        backend: str = "native",
        dynamic: bool | None = None,
        fullgraph: bool = False,
        recompile_limit: int = 8,
        name: str = "",
        disable: bool = False,
    ) -> None:
        if not callable(fn):
            raise TypeError(f"compile: needs a function, but got a {type(fn).__name__}")
        functools.update_wrapper(self, fn, updated=())
        name = name or getattr(fn, "__qualname__", type(fn).__qualname__)
        self._fn = fn
        self._cache = _core._CaptureCache(
            backend, dynamic, fullgraph, recompile_limit, name, disable
        )

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        result: _R = self._cache.call(self._fn, args, kwargs)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., _R]:
        return self if instance is None else types.MethodType(self, instance)

    def stats(self) -> _core.CompileStats:
        """Counts of its calls, captures, fallbacks and kernels."""
        return self._cache.stats()


@overload
def compile(fn: Callable[_P, _R], /, **options: Unpack[_Options]) -> Compiled[_P, _R]: ...
@overload
def compile(**options: Unpack[_Options]) -> Callable[[Callable[_P, _R]], Compiled[_P, _R]]: ...
def compile(fn: Callable[..., Any] | None = None, /, **options: Unpack[_Options]) -> Any:
    """A function with the results and gradients of `fn` that runs as fused machine code.

    `fn` takes and returns trees, and runs once for each signature, on stand-ins. Only arguments and
    the contents of variables are live: whatever else it reads is fixed at that moment. Without
    `fn`, this returns a decorator.

    backend: "native", or "reference" for the plain interpreter.
    dynamic: whether sizes are symbolic. None: once they have changed.
    fullgraph: raise `GraphCaptureError` where a call would otherwise run eagerly.
    recompile_limit: how many signatures are captured. Further ones run eagerly.
    name: what messages call the function.
    disable: run `fn` as it is.
    """
    return functools.partial(Compiled, **options) if fn is None else Compiled(fn, **options)
