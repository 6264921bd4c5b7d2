"""What `from_torch` returns."""

import collections
import inspect
import operator
import threading
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .. import _core, compiler
from .._errors import Error
from .._modules.imported import Imported
from .._sealed import Sealed
from .custom_functions import marking_custom_functions
from .exported import Export
from .translation import Untranslatable, copied

# How many exports are kept for each mode.
_MOST_EXPORTS = 16


class _Source(Sealed):
    """PyTorch's module and its example.

    An export has only the path that the module's code took. So the module is exported again for
    the other mode, and for sizes that would take another path.
    """

    def __init__(
        self, module: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any
    ) -> None:
        def example(value: Any) -> Any:
            return torch.from_dlpack(value, copy=True) if isinstance(value, _core.Tensor) else value

        self.module = module
        args = tuple(args) if isinstance(args, tuple | list) else (args,)
        self._example = pytree.tree_map(example, (args, kwargs))
        parameters = inspect.signature(module.forward).parameters.values()
        self._names = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
        self._lock = threading.Lock()
        self.first = self._exported(self._example, dynamic_shapes)
        self._exports: dict[bool, collections.deque[Export]] = {
            mode: collections.deque([self.first] * (mode == module.training), _MOST_EXPORTS)
            for mode in (False, True)
        }

    def _exported(self, example: Any, dynamic_shapes: Any) -> Export:
        with marking_custom_functions():
            exported = torch.export.export(self.module, *example, dynamic_shapes=dynamic_shapes)
        try:
            return Export(exported, self.module.state_dict())
        except Untranslatable as reason:
            raise Error(f"from_torch: the module is not supported: {reason}") from None

    def _exported_again(self, training: bool, sizes: Mapping[int, Mapping[int, Any]]) -> Export:
        """`sizes` has those of the free axes of each leaf, or None for one that stays free."""
        leaves, structure = pytree.tree_flatten(self._example)
        dynamic_shapes = torch.export.ShapesCollection()
        for leaf, own in sizes.items():
            x = leaves[leaf]
            shape = [
                size if own.get(axis) is None else own[axis] for axis, size in enumerate(x.shape)
            ]
            leaves[leaf] = x.new_ones(shape)
            dynamic_shapes[leaves[leaf]] = {
                axis: torch.export.Dim.AUTO for axis, size in own.items() if size is None
            }
        with self._lock, compiler.disable_capture():
            modes = {part: part.training for part in self.module.modules()}
            try:
                if training != self.module.training:
                    self.module.train(training)
                export = self._exported(pytree.tree_unflatten(leaves, structure), dynamic_shapes)
            finally:
                for part, mode in modes.items():
                    part.training = mode
            self._exports[training].append(export)
        return export

    def _like_example(self, args: Any, kwargs: Any) -> tuple[Any, Any]:
        """Each argument by position or by keyword, as the example has it."""
        named = dict(zip(self._names, args, strict=False)) | kwargs
        positional = self._names[: len(self._example[0])]
        if len(named) != len(args) + len(kwargs) or not named.keys() >= set(positional):
            return args, kwargs
        return tuple(map(named.pop, positional)), named

    def run(self, training: bool, weights: Mapping[str, _core.Variable], *arguments: Any) -> Any:
        arguments = self._like_example(*arguments)
        for export in tuple(self._exports[training]):
            if export.serves(inputs := export.inputs(weights, *arguments)):
                return export.run(weights, inputs)
        for fixes_all in (False, True):
            sizes = self.first.free_axes(self.first.inputs(weights, *arguments), fixes_all)
            export = self._exported_again(training, sizes)
            if export.serves(inputs := export.inputs(weights, *arguments)):
                break
        return export.run(weights, inputs)


class TorchModule(Imported):
    """A module of PyTorch as a function of public operations, so every transform takes it."""

    def __init__(
        self, module: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any
    ) -> None:
        if not isinstance(module, torch.nn.Module):
            raise TypeError(
                f"from_torch: needs a torch.nn.Module, but got a {type(module).__name__}"
            )
        self._source = _Source(module, args, kwargs, dynamic_shapes)
        tensors = {n: x for n, x in module.state_dict(keep_vars=True).items() if torch.is_tensor(x)}
        for name in self._source.first.assigned():
            tensors.setdefault(name, operator.attrgetter(name)(module))
        # Tied weights stay one variable.
        distinct = {id(tensor): tensor for tensor in tensors.values()}
        variables = {
            key: _core.Variable(copied(x), trainable=x.requires_grad) for key, x in distinct.items()
        }
        super().__init__({name: variables[id(tensor)] for name, tensor in tensors.items()})
        self.train(module.training)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._source.run(self.is_training(), self._unprefixed, args, kwargs)

    def __repr__(self) -> str:
        name = type(self._source.module).__name__
        return f"from_torch({name}, with {len(self._unprefixed)} weights)"
