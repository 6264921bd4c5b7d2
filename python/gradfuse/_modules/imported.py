"""What the models that come from ONNX and from PyTorch share."""

import functools
from collections.abc import Mapping
from typing import Any

from .. import _core
from .._outline import record_with
from .module import Module


class Imported(Module):
    """A module whose weights keep the names that they had elsewhere, whatever those are."""

    def __init__(self, weights: Mapping[str, _core.Variable]) -> None:
        # In a tree, the keys of this attribute are whole paths.
        self._unprefixed = dict(weights)

    def weights(self) -> dict[str, _core.Variable]:
        """By their names. It has the frozen ones too, which `parameters` leaves out."""
        return dict(self._unprefixed)


def as_tensor(value: Any) -> Any:
    """An input may also be an array of NumPy or of PyTorch, which is copied."""
    if isinstance(value, _core.Variable):
        return value.value()
    return value if isinstance(value, _core.Tensor) else _core.tensor(value)


@functools.cache
def named_outputs(names: tuple[str, ...]) -> Any:
    """A named tuple that can also be indexed by these names, which need not be identifiers."""
    base = record_with(names)

    def item(self: Any, key: Any) -> Any:
        if isinstance(key, str) and key not in names:
            raise KeyError(f"the outputs are {', '.join(names)}, but got {key}")
        return tuple.__getitem__(self, names.index(key) if isinstance(key, str) else key)

    members = {"__slots__": (), "__getitem__": item, "keys": lambda _: names}
    return type("Outputs", (base,), {**members, "__module__": __name__})
