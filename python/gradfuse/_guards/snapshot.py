"""Checks of what a function has read. While all pass, running it again would do the same.

The extension runs them. It compares numbers, strings and tuples by value, and all else by identity.
"""

import types
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _core

# Stands for a key that is absent, or an empty cell.
MISSING: Any = _core._MISSING
# These follow the order of `Kind` in the extension.
_ITEM, _CELL, _ATTRIBUTE, _KEYS, _ENTRIES, _ELEMENTS, _RESULT, _FUNCTION = range(8)


class Check(NamedTuple):
    kind: int
    holder: Any
    key: Any
    expected: Any
    # What messages call the place.
    name: str


def item(space: dict[Any, Any], key: Any, name: str) -> Check:
    return Check(_ITEM, space, key, dict.get(space, key, MISSING), name)


def cell(holder: types.CellType, name: str) -> Check:
    try:
        return Check(_CELL, holder, None, holder.cell_contents, name)
    except ValueError:
        return Check(_CELL, holder, None, MISSING, name)


def attribute(holder: object, key: str, name: str) -> Check:
    """For one that the interpreter stores itself, such as a slot."""
    try:
        return Check(_ATTRIBUTE, holder, key, object.__getattribute__(holder, key), name)
    except AttributeError:
        return Check(_ATTRIBUTE, holder, key, MISSING, name)


def keys(space: dict[Any, Any], name: str) -> Check:
    return Check(_KEYS, space, tuple(dict.keys(space)), None, name)


def entries(holder: dict[Any, Any], name: str) -> Check:
    return Check(_ENTRIES, holder, tuple(dict.keys(holder)), tuple(dict.values(holder)), name)


def elements(holder: list[Any], name: str) -> Check:
    return Check(_ELEMENTS, holder, None, tuple(list.__iter__(holder)), name)


def result(holder: Any, read: Callable[[Any], Any], name: str) -> Check:
    return Check(_RESULT, holder, read, read(holder), name)


def function(holder: types.FunctionType) -> Check:
    parts = holder.__code__, holder.__defaults__, holder.__kwdefaults__, holder.__name__
    return Check(_FUNCTION, holder, None, parts, f"the function {holder.__name__}")


def _fails(check: Check) -> bool:
    return _core._first_failed_check([check]) is not None


def _change(name: str, now: Any, before: Any) -> str:
    plain = (bool, int, float, str, types.NoneType)
    if type(now) in plain and type(before) in plain:
        return f"{name} is {now!r}, and was {before!r}"
    return f"{name} has changed"


def difference(checks: list[Check]) -> str:
    """The first thing that has changed, in words, or nothing."""
    position = _core._first_failed_check(checks)
    if position is None:
        return ""
    kind, holder, key, before, name = checks[position]
    if kind == _ITEM:
        return _change(name, item(holder, key, name).expected, before)
    if kind == _CELL:
        return _change(name, cell(holder, name).expected, before)
    if kind == _ENTRIES:
        for each, value in zip(key, before, strict=True):
            if type(each) is str and _fails(Check(_ITEM, holder, each, value, name)):
                return _change(f"{each} in {name}", dict.get(holder, each, MISSING), value)
    return f"{name} has changed"
