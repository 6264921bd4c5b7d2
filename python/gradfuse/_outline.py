"""Trees in the terms that both languages have, as a program keeps them."""

import collections
import dataclasses
import enum
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from . import _core
from ._callables import attributes_of
from ._core import _Outline as Outline
from ._core import _OutlineKind as Kind
from ._errors import DTypeError
from ._modules.module import Module
from ._wrapper import unwrapped


def _static(value: Any) -> bool | int | float | str:
    if isinstance(value, _core.SymbolicSize):
        return int(value)
    if isinstance(value, enum.Enum):
        value = value.value
    if not isinstance(value, bool | int | float | str):
        raise DTypeError(
            "a program takes and returns tensors, numbers, strings and None, in tuples, lists, "
            f"dicts, dataclasses and modules, but got a {type(value).__name__}"
        )
    return value


def _fields(tree: Any) -> dict[str, Any] | None:
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return dict(zip(tree._fields, tree, strict=True))
    if isinstance(tree, Module):
        return {name: value for name, value in vars(tree).items() if name != "_own_phase"}
    if dataclasses.is_dataclass(tree):
        names = {field.name for field in dataclasses.fields(tree)}
        parts = attributes_of(tree).items()
        return {name: part for name, part in parts if name in names or _core._flatten([part])[0]}
    return None


def outline_of(tree: Any, leaves: Iterator[int] | None = None) -> Outline:
    """Its leaves are numbered in the order of `tree.flatten`."""
    leaves = leaves or itertools.count()
    tree = unwrapped(tree)
    if isinstance(tree, _core.Tensor | _core.Variable):
        return Outline(Kind.LEAF, next(leaves))
    if tree is None:
        return Outline(Kind.NONE)
    entries = tree if isinstance(tree, dict) else _fields(tree)
    if entries is not None:
        return Outline(
            Kind.DICT if entries is tree else Kind.RECORD,
            keys=[_static(key) for key in entries],
            children=[outline_of(child, leaves) for child in entries.values()],
        )
    if isinstance(tree, tuple | list):
        kind = Kind.LIST if isinstance(tree, list) else Kind.TUPLE
        return Outline(kind, children=[outline_of(child, leaves) for child in tree])
    return Outline(Kind.VALUE, _static(tree))


@functools.lru_cache(256)
def record_with(fields: tuple[str, ...]) -> Any:
    return collections.namedtuple("Record", fields, rename=True)


def rebuilt(outline: Outline, leaves: Sequence[_core.Tensor]) -> Any:
    """A struct, a dataclass or a module comes back as a named tuple."""
    children = [rebuilt(child, leaves) for child in outline.children]
    match outline.kind:
        case Kind.LEAF:
            return leaves[int(outline.value)]
        case Kind.VALUE:
            return outline.value
        case Kind.TUPLE:
            return tuple(children)
        case Kind.LIST:
            return children
        case Kind.DICT:
            return dict(zip(outline.keys, children, strict=True))
        case Kind.RECORD:
            return record_with(tuple(map(str, outline.keys)))(*children)
    return None
