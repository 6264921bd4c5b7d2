"""Finds the closure cells and globals that a function's own code reads."""

import dis
import functools
import itertools
import types
from collections.abc import Iterator
from typing import Any

from .. import _core
from .._callables import cells_of
from ..nn import Module
from . import snapshot


def _is_ours(fn: types.FunctionType) -> bool:
    return str(fn.__globals__.get("__package__")).partition(".")[0] == "gradfuse"


def own_functions(fn: Any) -> Iterator[types.FunctionType]:
    """The user's functions behind methods, partials, modules and decorators."""
    seen = set()
    while fn is not None and id(fn) not in seen:
        seen.add(id(fn))
        if isinstance(fn, types.FunctionType) and not _is_ours(fn):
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


def inner_codes(code: types.CodeType) -> Iterator[types.CodeType]:
    return (each for each in code.co_consts if isinstance(each, types.CodeType))


def _names(code: types.CodeType, operation: str) -> set[str]:
    """The names from outside it that it, or a function in it, applies an operation to."""
    names = {each.argval for each in dis.get_instructions(code) if each.opname == operation}
    for inner in inner_codes(code):
        names |= _names(inner, operation)
    return names - set(code.co_cellvars) if operation.endswith("DEREF") else names


@functools.lru_cache(maxsize=1024)
def _names_read(code: types.CodeType) -> tuple[set[str], list[str]]:
    """Its cells and its globals. One that it also assigns, such as a counter, would never match."""
    cells = set(code.co_freevars) - _names(code, "STORE_DEREF")
    return cells, sorted(_names(code, "LOAD_GLOBAL") - _names(code, "STORE_GLOBAL"))


@functools.lru_cache(maxsize=4096)
def compares_identities(code: types.CodeType) -> bool:
    """Whether it has `id`, or an `is` that is not followed by a constant such as `None`."""
    if "id" in code.co_names:
        return True
    # Each instruction is two bytes. This runs no code of `dis`, which a user's trace function
    # would see.
    steps = [dis.opname[number] for number in code.co_code[::2]]
    return any(
        step == "IS_OP" and before != "LOAD_CONST" for before, step in itertools.pairwise(steps)
    ) or any(compares_identities(each) for each in inner_codes(code))


def compares(fn: Any) -> bool:
    return any(compares_identities(function.__code__) for function in own_functions(fn))


def _copy_of(cell: types.CellType) -> types.CellType:
    """A size gets its value, with a guard, since the copy is also used by calls of other sizes."""
    value = cell.cell_contents
    plain = {_core.SymbolicSize: int, _core.SymbolicReal: float}.get(type(value))
    return types.CellType(plain(value) if plain else value)


def as_it_is_now(fn: Any) -> Any:
    """A copy of a function that does not see its closure cells being rebound later."""
    if not isinstance(fn, types.FunctionType) or not fn.__closure__:
        return fn
    read = _names_read(fn.__code__)[0]
    cells = tuple(
        _copy_of(cell) if name in read and cell != types.CellType() else cell
        for name, cell in cells_of(fn).items()
    )
    copy = types.FunctionType(fn.__code__, fn.__globals__, fn.__name__, fn.__defaults__, cells)
    copy.__kwdefaults__ = fn.__kwdefaults__
    return copy


def own_names(fn: Any) -> list[snapshot.Check]:
    """The snapshot of a frozen function, which only rebinding one of its own names outdates."""
    checks = []
    for function in own_functions(fn):
        cells, names = _names_read(function.__code__)
        for name, cell in cells_of(function).items():
            if name in cells:
                checks.append(snapshot.cell(cell, f"the closure's {name}"))
        checks += [snapshot.item(function.__globals__, n, f"the global {n}") for n in names]
    return checks
