"""PyTorch's models and graphs. Only the modules inside this package import PyTorch."""

from collections.abc import Mapping
from typing import Any

from .._modules.imported import Imported


def from_torch(
    module: Any,
    args: Any,
    dynamic_shapes: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
) -> Imported:
    """A module that computes what a `torch.nn.Module` does, with copies of its weights.

    The weights keep their names. It starts in that module's mode, and follows `train` and `eval`.

    args, kwargs: example arguments, as for `torch.export.export`. One tensor needs no tuple.
    dynamic_shapes: which sizes may differ from the example's, as for `torch.export.export`.
    """
    from .module import TorchModule

    return TorchModule(module, args, dict(kwargs or {}), dynamic_shapes)
