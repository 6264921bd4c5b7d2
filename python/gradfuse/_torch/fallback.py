"""Runs the steps that gradfuse cannot in PyTorch, as opaque calls inside the compiled graph."""

import logging
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.utils import _pytree as pytree

from .. import _core, compiler
from .program import Step, TensorType, mapped
from .sizes import Symbols
from .translation import Untranslatable, copied, inverse_of, stride_order

log = logging.getLogger("gradfuse")


def _for_pytorch(value: _core.Tensor, fake: Any) -> Any:
    """A tensor in the layout that the operator was traced with, or a number that came as one."""
    if not isinstance(fake, torch.Tensor):
        return value.item()
    order = stride_order(fake)
    own = torch.from_dlpack(_core.permute(value, order), copy=True).contiguous()
    return own.permute(inverse_of(order))


class InPytorch:
    """A `Substitute`."""

    def __init__(self, nodes: Mapping[int, Node]) -> None:
        self._nodes = nodes
        self._logged: set[str] = set()

    def __call__(
        self, step: Step, reason: str, args: Sequence[Any], kwargs: dict[str, Any], symbols: Symbols
    ) -> Any:
        node = self._nodes[id(step)]
        wanted: list[Any] = []
        mapped(wanted.append, step.result)
        types = [kind for kind in wanted if isinstance(kind, TensorType)]
        if (step.result is None and node.users) or not all(
            size.is_known(symbols) for kind in types for size in kind.shape
        ):
            raise Untranslatable(f"the result of {step.operator} is known only once it has run")
        if step.operator not in self._logged:
            self._logged.add(step.operator)
            log.warning("%s runs in PyTorch: %s", step.operator, reason)
        given = self._inputs_of(node, args, kwargs)
        sources = list(given)
        fakes = [source.meta["val"] for source in sources]

        def run(*tensors: _core.Tensor) -> list[_core.Tensor]:
            values = dict(zip(sources, map(_for_pytorch, tensors, fakes), strict=True))
            own_args, own_kwargs = torch.fx.map_arg(
                (node.args, node.kwargs), lambda n: _value(n, values)
            )
            results = node.target(*own_args, **own_kwargs)
            found = pytree.tree_leaves(results) if types else wanted
            return [copied(x) for x, kind in zip(found, wanted, strict=True) if kind]

        opaque = compiler.disable(
            run, out_shapes=lambda *_: [kind.zeros(symbols) for kind in types]
        )
        results = iter(opaque(*map(_as_tensor, given.values(), fakes)))
        return mapped(lambda kind: kind and next(results), step.result)

    @staticmethod
    def _inputs_of(node: Node, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[Node, Any]:
        """The value of each node among its arguments, but for the module's attributes."""
        found: dict[Node, Any] = {}

        def pair(source: Any, value: Any) -> None:
            if isinstance(source, list | tuple):
                for parts in zip(source, value, strict=True):
                    pair(*parts)
            elif isinstance(source, Node) and source.op != "get_attr":
                found[source] = value

        pair(node.args, args)
        for key in node.kwargs.keys() & kwargs.keys():
            pair(node.kwargs[key], kwargs[key])
        return found


def _as_tensor(value: Any, fake: Any) -> Any:
    """A size goes in as a tensor, since it differs between the calls of one capture."""
    if isinstance(fake, torch.Tensor):
        return value
    kinds = {torch.SymFloat: _core.DType.float64, torch.SymBool: _core.DType.bool_}
    return _core.full((), value, dtype=kinds.get(type(fake), _core.DType.int64))


def _value(node: Node, values: Mapping[Node, Any]) -> Any:
    if node.op == "get_attr":
        return operator.attrgetter(str(node.target))(node.graph.owning_module)
    return values[node]
