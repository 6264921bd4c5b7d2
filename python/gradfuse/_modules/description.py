"""How a module prints."""

import reprlib
import textwrap
from typing import Any

from .._core import Tensor, Variable


def _entries(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    return dict(enumerate(value)) if isinstance(value, list | tuple) else {}


def _is_layer(value: Any) -> bool:
    return callable(value) or any(map(_is_layer, _entries(value).values()))


def _block(title: str, layers: dict[Any, Any], first_line: str = "") -> str:
    lines = [first_line, *(f"({name}): {_shown(layer)}" for name, layer in layers.items())]
    return f"{title}(\n" + textwrap.indent("\n".join(filter(None, lines)), "  ") + "\n)"


def _shown(value: Any) -> str:
    if isinstance(value, Tensor | Variable):
        return f"{value.dtype.name}{list(value.shape)}"
    if callable(value):
        return getattr(value, "__name__", None) or repr(value)
    if _is_layer(value):
        return _block(type(value).__name__, _entries(value))
    if any(isinstance(item, Tensor | Variable) for item in _entries(value).values()):
        return f"[{', '.join(map(_shown, _entries(value).values()))}]"
    return reprlib.repr(value)


@reprlib.recursive_repr()
def describe(module: object) -> str:
    """Its weights and settings, and then a line for each layer."""
    fields = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    layers = {name: value for name, value in fields.items() if _is_layer(value)}
    own = ", ".join(f"{n}={_shown(value)}" for n, value in fields.items() if n not in layers)
    title = type(module).__name__
    return _block(title, layers, own) if layers else f"{title}({own})"
