"""Finds the closure cells and globals that a function reads, for its guards."""

import dis
import functools
import types
from collections.abc import Iterator
from typing import Any

from . import _core
from .nn import Module


def _own_functions(fn: Any) -> Iterator[types.FunctionType]:
    """The user's functions behind methods, partials, modules and decorators."""
    seen = set()
    while fn is not None and id(fn) not in seen:
        seen.add(id(fn))
        if isinstance(fn, types.FunctionType) and fn.__globals__.get("__package__") != __package__:
            yield fn
        if isinstance(fn, types.MethodType):
            fn = fn.__func__
        elif isinstance(fn, functools.partial):
            fn = fn.func
        elif isinstance(fn, Module):
            fn = type(fn).forward
        elif hasattr(fn, "__wrapped__") or isinstance(fn, types.FunctionType):
            fn = getattr(fn, "__wrapped__", None)
        else:
            fn = next(
                (vars(c)["__call__"] for c in type(fn).__mro__ if "__call__" in vars(c)), None
            )


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


@functools.lru_cache(maxsize=1024)
def _names_read(code: types.CodeType) -> tuple[set[str], list[str]]:
    """Its cells and its globals. One that it also assigns, such as a counter, would never match."""

    def names(operation: str) -> set[str]:
        return {each.argval for each in instructions if each.opname == operation}

    instructions = list(_instructions(code))
    cells = set(code.co_freevars) - names("STORE_DEREF")
    return cells, sorted(names("LOAD_GLOBAL") - names("STORE_GLOBAL"))


def guards_of(fn: Any) -> _core._ClosureGuards:
    places: list[tuple[Any, ...]] = []
    for function in _own_functions(fn):
        cells, names = _names_read(function.__code__)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if name in cells:
                places.append((f"the closure's {name}", cell))
        places += [(f"the global {name}", function.__globals__, name) for name in names]
    return _core._ClosureGuards(places)
