"""What `compile` is and returns."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, overload

from . import _core
from ._backends import Backend, Option, loaded
from ._wrapper import Rebuild, Wrapper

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
    frozen: bool


def name_of(caller: str, fn: object) -> str:
    if not callable(fn):
        raise TypeError(f"{caller}: needs a function, but got a {type(fn).__name__}")
    return str(getattr(fn, "__qualname__", type(fn).__qualname__))


class Compiled(Wrapper, Generic[_P, _R]):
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
        frozen: bool = False,
    ) -> None:
        own_name = name_of("compile", fn)
        self._wrap(fn)
        self._cache = _core._CaptureCache(
            loaded(backend),
            mode or "",
            dict(options or {}),
            dynamic,
            fullgraph,
            recompile_limit,
            name or own_name,
            disable,
            frozen,
        )

    def _recipe(self) -> tuple[Rebuild, Any]:
        return self._copier("_cache"), "compile"

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        result: _R = self._cache.call(self._fn, args, kwargs)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., _R]:
        return super().__get__(instance, owner)

    def stats(self) -> _core.CompileStats:
        """Counts of its calls, captures, fallbacks and kernels."""
        return self._cache.stats()

    def explain(self, *args: _P.args, **kwargs: _P.kwargs) -> _core._Explanation:
        """The graph, the kernels and the guards for these arguments.

        It captures and runs if need be, but assigns no variable and takes no random numbers.
        """
        return self._cache.explain(self._fn, args, kwargs)


@overload
def compile(fn: Callable[_P, _R], /, **options: Unpack[_Options]) -> Compiled[_P, _R]: ...
@overload
def compile(**options: Unpack[_Options]) -> Callable[[Callable[_P, _R]], Compiled[_P, _R]]: ...
def compile(fn: Callable[..., Any] | None = None, /, **options: Unpack[_Options]) -> Any:
    """A function with the results and gradients of `fn` that runs as fused machine code.

    `fn` takes and returns trees, and runs on tracers. Whatever it reads is live: a call skips the
    body only if that has no effects, and all that it read is as it was. Without `fn`, this returns
    a decorator.

    backend: a name or a callable. None: the default backend.
    mode: "default", "reduce-overhead" or "max-autotune".
    options: for the backend. They override the mode's.
    dynamic: whether sizes are symbolic. None: once they have changed.
    fullgraph: raise `GraphCaptureError` where a call would otherwise run eagerly.
    recompile_limit: how many captures are made. Calls that would need a further one run eagerly.
    name: what messages call the function.
    disable: run `fn` as it is.
    frozen: run the body once for each signature, and again only when one of its own closure cells
        or globals is rebound. Whatever else it reads is then as in that run.
    """
    return functools.partial(Compiled, **options) if fn is None else Compiled(fn, **options)
