"""Layers and models."""

from collections.abc import Callable
from typing import Any

from . import _core
from ._core import DType, Tensor, Variable

__all__ = ["Linear", "Module"]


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


class Linear(Module):
    """`x` times the transpose of `weight`, plus `bias`, with PyTorch's layout and initialiser."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        dtype: DType = DType.float32,
    ) -> None:
        self.weight, self.bias = _core._linear_parameters(in_features, out_features, bias, dtype)

    def forward(self, x: Tensor | Variable) -> Tensor:
        return _core.linear(x, self.weight, self.bias)
