"""Nested lists, tuples and dicts of arrays, whichever library those belong to."""

from collections.abc import Callable
from typing import Any


def each(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """A tree of `function`'s results. Dicts are walked by sorted key, as JAX returns them."""
    match tree:
        case dict():
            return {k: each(function, tree[k], *(o[k] for o in others)) for k in sorted(tree)}
        case list() | tuple():
            return type(tree)(each(function, *row) for row in zip(tree, *others, strict=True))
        case _:
            return function(tree, *others)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    each(found.append, tree)
    return found
