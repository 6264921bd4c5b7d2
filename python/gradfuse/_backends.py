"""The registry of backends, and those that installed packages add to it."""

import functools
import importlib.metadata
import importlib.util
import threading
from collections.abc import Callable, Sequence
from typing import Any, overload

from . import _core
from ._errors import InvalidBackend

Option = bool | int | float | str
Runner = Callable[[list[_core.Tensor]], Sequence[_core.Tensor]]
BackendFunction = Callable[[_core._Graph, list[_core.Tensor], dict[str, Option]], Runner]
Backend = str | BackendFunction

_loading = threading.RLock()


def can_import(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except (ImportError, ValueError):
        return False


def _unloaded() -> dict[str, importlib.metadata.EntryPoint]:
    points = importlib.metadata.entry_points(group="gradfuse.backends")
    return {point.name: point for point in points if point.name not in _core._list_backends([])}


def _load(name: str) -> None:
    points = _unloaded()
    if name in _core._list_backends([]):
        return
    if name not in points:
        _core._raise_unknown_backend(name, list_backends(()))
    try:
        fn = points[name].load()
    except Exception as error:
        raise InvalidBackend(f'the backend "{name}" cannot be loaded: {error!r}', name) from error
    # Its module may have registered it.
    if name not in _core._list_backends([]):
        register_backend(fn, name, getattr(fn, "tags", ()), getattr(fn, "capabilities", None))


def loaded(backend: Backend | None) -> Backend | None:
    """The same backend, once it is known to be a callable or a registered name."""
    if isinstance(backend, str):
        if backend not in _core._list_backends([]):
            with _loading:
                _load(backend)
    elif backend is not None and not callable(backend):
        kind = type(backend).__name__
        raise InvalidBackend(
            f"a backend must be a name or a callable, but got a {kind}", repr(backend)
        )
    return backend


def register_backend(
    fn: BackendFunction | None = None,
    name: str | None = None,
    tags: Sequence[str] = (),
    capabilities: _core._BackendCapabilities | None = None,
) -> Any:
    """Registers `fn(graph, example_inputs, options)`, which returns a function of a tensor list.

    It returns `fn`, or without one a decorator. The name is by default that of `fn`.
    """
    if fn is None:
        return functools.partial(register_backend, name=name, tags=tags, capabilities=capabilities)
    if not callable(fn):
        raise InvalidBackend(
            f"register_backend: needs a callable, but got a {type(fn).__name__}", name or ""
        )
    _core._register_backend(
        fn,
        getattr(fn, "__name__", "") if name is None else name,
        [tags] if isinstance(tags, str) else list(tags),
        capabilities or _core._BackendCapabilities(),
    )
    return fn


def register_debug_backend(
    fn: BackendFunction | None = None,
    name: str | None = None,
    capabilities: _core._BackendCapabilities | None = None,
) -> Any:
    """As `register_backend`, with the tag "debug"."""
    return register_backend(fn, name, ["debug"], capabilities)


def register_experimental_backend(
    fn: BackendFunction | None = None,
    name: str | None = None,
    capabilities: _core._BackendCapabilities | None = None,
) -> Any:
    """As `register_backend`, with the tag "experimental"."""
    return register_backend(fn, name, ["experimental"], capabilities)


def unregister_backend(name: str) -> None:
    """Functions that were compiled with it keep it. If it was the default, "native" is again."""
    _core._unregister_backend(name)


def lookup_backend(backend: Backend) -> BackendFunction:
    """The callable of a name. It raises `InvalidBackend` for an unknown one."""
    found: BackendFunction = _core._lookup_backend(loaded(backend))
    return found


def list_backends(exclude_tags: Sequence[str] | None = ("debug", "experimental")) -> list[str]:
    """The names, sorted. An installed package's backend has no tags until it is first used."""
    return sorted([*_core._list_backends(list(exclude_tags or ())), *_unloaded()])


def get_backend_capabilities(backend: Backend) -> _core._BackendCapabilities:
    """What it was registered with, or else the defaults."""
    return _core._backend_capabilities(loaded(backend))


def get_default_backend() -> Backend:
    """Its name, or the callable if it is not registered."""
    found: Backend = _core._default_backend_name() or _core._lookup_backend(None)
    return found


def set_default_backend(backend: Backend | None = None) -> None:
    """For later calls of `compile`. With no backend, it is "native" again."""
    _core._set_default_backend(loaded(backend))


@overload
def list_mode_options(mode: str) -> dict[str, Option]: ...
@overload
def list_mode_options(mode: None = None) -> dict[str, dict[str, Option]]: ...
def list_mode_options(mode: str | None = None) -> Any:
    """The options that a mode stands for, or those of each mode."""
    return _core._options_of_modes() if mode is None else _core._options_of_mode(mode)
