"""What models are composed with."""

from collections.abc import Callable, Iterator
from typing import Any

from . import _core


class Module:
    """The base of a layer or a model: a tree of its attributes. Calling it runs `forward`."""

    forward: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        hooks = _core._module_hooks()
        if hooks is None:
            return self.forward(*args, **kwargs)
        begin, end = hooks
        inputs = (*args, *kwargs.values())
        if begin is not None:
            begin(self, inputs)
        output = self.forward(*args, **kwargs)
        if end is not None:
            end(self, inputs, output)
        return output


class Sequential(Module):
    """Applies modules or functions in turn. In a tree, their names are their positions."""

    def __init__(self, *layers: Callable[..., Any]) -> None:
        vars(self).update({str(position): layer for position, layer in enumerate(layers)})

    def __len__(self) -> int:
        return sum(name.isdigit() for name in vars(self))

    def __iter__(self) -> Iterator[Any]:
        return (vars(self)[str(position)] for position in range(len(self)))

    def __getitem__(self, position: int) -> Any:
        return [*self][position]

    def forward(self, x: Any) -> Any:
        for layer in self:
            x = layer(x)
        return x
