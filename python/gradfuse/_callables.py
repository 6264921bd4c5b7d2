"""Takes apart the callables that carry weights, so that a tree can have those as leaves."""

import dataclasses
import functools
import types
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from . import _core
from ._modules.module import Module
from ._wrapper import Rebuild, Wrapper


class Parts(NamedTuple):
    """A callable as a node of a tree. `rebuild(inner, named)` makes another like it."""

    rebuild: Rebuild
    # They are compared, and are never leaves.
    settings: Any
    # Its leaves keep their paths.
    inner: Any
    named: dict[Any, Any]


def cells_of(fn: types.FunctionType) -> dict[str, types.CellType]:
    return dict(zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True))


def _cells_with(fn: types.FunctionType, owners: Sequence[Any]) -> dict[str, Any]:
    """The owners that a function closes over, under its names for them."""
    filled = {n: cell.cell_contents for n, cell in cells_of(fn).items() if cell != types.CellType()}
    return {name: value for name, value in filled.items() if any(value is o for o in owners)}


def attributes_of(record: Any) -> dict[str, Any]:
    """A dataclass's fields, and then what else has been set on it, as in `__post_init__`."""
    fields = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    for name, value in getattr(record, "__dict__", {}).items():
        is_cached = isinstance(getattr(type(record), name, None), functools.cached_property)
        if name not in fields and name != "__orig_class__" and not is_cached:
            fields[name] = value
    return fields


def _children(value: Any) -> Iterable[Any]:
    if isinstance(value, Wrapper):
        return value._fn, value._other_parts()
    if isinstance(value, types.MethodType):
        return (value.__self__,)
    if type(value) is functools.partial:
        return value.func, value.args, value.keywords
    if type(value) is dict:
        return value.values()
    if isinstance(value, tuple | list):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return attributes_of(value).values()
    return ()


def holds_weights(value: Any, owners: Sequence[Any] = ()) -> bool:
    """Whether a module or a variable is in it, or one of the `owners` of the place where it is."""
    from ._export import ExportedProgram  # That file needs this one.

    seen, left = set(), [value]
    while left:
        value = left.pop()
        if isinstance(value, Module | _core.Variable | ExportedProgram):
            return True
        if any(value is owner for owner in owners):
            return True
        if isinstance(value, types.FunctionType) and _cells_with(value, owners):
            return True
        if id(value) not in seen:
            seen.add(id(value))
            left += _children(value)
    return False


def _partial_parts(fn: functools.partial[Any], owners: Sequence[Any]) -> Parts:
    """An argument with no weights, such as a mask, stays a part of the function."""
    count = len(fn.args)
    given: dict[Any, Any] = dict(enumerate(fn.args)) | fn.keywords
    named = {key: value for key, value in given.items() if holds_weights(value, owners)}
    fixed = {key: None if key in named else value for key, value in given.items()}

    def rebuild(inner: Any, named: dict[Any, Any]) -> Any:
        keywords = fixed | named
        args = [keywords.pop(position) for position in range(count)]
        return functools.partial(inner, *args, **keywords)

    return Parts(rebuild, ("partial", fixed), fn.func, named)


def _closure_parts(fn: types.FunctionType, owners: Sequence[Any]) -> Parts:
    """In a copy of a module, a lambda that closes over `self` must use the copy's weights."""
    named = _cells_with(fn, owners)
    cells = {name: None if name in named else cell for name, cell in cells_of(fn).items()}
    code, space, defaults, keywords = (
        fn.__code__,
        fn.__globals__,
        fn.__defaults__,
        fn.__kwdefaults__,
    )

    def rebuild(_: None, named: dict[Any, Any]) -> Any:
        own = [types.CellType(named[n]) if cell is None else cell for n, cell in cells.items()]
        copy = types.FunctionType(code, space, None, defaults, tuple(own))
        copy.__kwdefaults__ = keywords
        return copy

    return Parts(rebuild, (code, id(space), cells, defaults, keywords), None, named)


def take_apart(fn: Any, owners: Sequence[Any]) -> Parts | None:
    """None for a callable that is static. `owners` are the objects around it in the tree."""
    if not holds_weights(fn, owners):
        return None
    if isinstance(fn, Wrapper):
        return Parts(*fn._recipe(), fn._fn, fn._other_parts())
    if isinstance(fn, types.MethodType):
        method = fn.__func__
        return Parts(lambda inner, _: types.MethodType(method, inner), method, fn.__self__, {})
    if type(fn) is functools.partial:
        return _partial_parts(fn, owners)
    return _closure_parts(fn, owners) if isinstance(fn, types.FunctionType) else None
