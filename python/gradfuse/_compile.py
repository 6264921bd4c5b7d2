"""What `compile` is and returns."""

import functools
import types
from collections.abc import Callable, Mapping
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, overload

from . import _core
from ._backends import Backend, Option, loaded
from ._closure import guards_of

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _Options(TypedDict, total=False):
    backend: Backend | None
    mode: str | None
    options: Mapping[str, Option] | None
    dynamic: bool | None
    fullgraph: bool
    recompile_limit: int
    name: str
    disable: bool


def name_of(caller: str, fn: object) -> str:
    if not callable(fn):
        raise TypeError(f"{caller}: needs a function, but got a {type(fn).__name__}")
    return str(getattr(fn, "__qualname__", type(fn).__qualname__))


class Compiled(Generic[_P, _R]):
    """What `compile` returns."""

    def __init__(
        self,
        fn: Callable[_P, _R],
        *,
        backend: Backend | None = None,
        mode: str | None = None,
        options: Mapping[str, Option] | None = None,
        dynamic: bool | None = None,
        fullgraph: bool = False,
        recompile_limit: int = 8,
        name: str = "",
        disable: bool = False,
    ) -> None:
        own_name = name_of("compile", fn)
        functools.update_wrapper(self, fn, updated=())
        self._fn = fn
        self._guards = guards_of(fn)
        self._cache = _core._CaptureCache(
            loaded(backend),
            mode or "",
            dict(options or {}),
            dynamic,
            fullgraph,
            recompile_limit,
            name or own_name,
            disable,
        )

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        result: _R = self._cache.call(self._fn, self._guards, args, kwargs)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., _R]:
        return self if instance is None else types.MethodType(self, instance)

    def stats(self) -> _core.CompileStats:
        """Counts of its calls, captures, fallbacks and kernels."""
        return self._cache.stats()

    def explain(self, *args: _P.args, **kwargs: _P.kwargs) -> _core._Explanation:
        """The graph, the kernels and the guards for these arguments.

        It captures and runs if need be, but assigns no variable and takes no random numbers.
        """
        return self._cache.explain(self._fn, self._guards, args, kwargs)


@overload
def compile(fn: Callable[_P, _R], /, **options: Unpack[_Options]) -> Compiled[_P, _R]: ...
@overload
def compile(**options: Unpack[_Options]) -> Callable[[Callable[_P, _R]], Compiled[_P, _R]]: ...
def compile(fn: Callable[..., Any] | None = None, /, **options: Unpack[_Options]) -> Any:
    """A function with the results and gradients of `fn` that runs as fused machine code.

    `fn` takes and returns trees, and runs once for each signature, on stand-ins. Its arguments and
    the contents of variables are live, and it is captured again if one of its own closure cells or
    globals is rebound. Whatever else it reads is fixed. Without `fn`, this returns a decorator.

    backend: a name or a callable. None: the default backend.
    mode: "default", "reduce-overhead" or "max-autotune".
    options: for the backend. They override the mode's.
    dynamic: whether sizes are symbolic. None: once they have changed.
    fullgraph: raise `GraphCaptureError` where a call would otherwise run eagerly.
    recompile_limit: how many signatures are captured. Further ones run eagerly.
    name: what messages call the function.
    disable: run `fn` as it is.
    """
    return functools.partial(Compiled, **options) if fn is None else Compiled(fn, **options)
