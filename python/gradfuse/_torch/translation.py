"""From PyTorch's graphs and tensors to gradfuse's."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule, Node

from .. import _core
from .aten import DRAWS, TABLE
from .custom_functions import from_function
from .program import Program, Step, TensorType, Use, mapped
from .sizes import size_of

DTYPES = {getattr(torch, dtype.name.rstrip("_")): dtype for dtype in _core.DType}
# Values do not depend on these.
_PLACEMENT = {"device", "layout", "memory_format", "non_blocking", "pin_memory"}
_STRIDED = ("as_strided", "as_strided_scatter")


class Untranslatable(Exception):
    """No part of a graph can be run by gradfuse. The message says why."""


def shared(tensor: torch.Tensor) -> _core.Tensor:
    """A tensor over the same memory."""
    if tensor._is_zerotensor():
        tensor = torch.zeros(tensor.shape, dtype=tensor.dtype)
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
    return _core.from_dlpack(torch.utils.dlpack.to_dlpack(tensor))


def copied(tensor: torch.Tensor) -> _core.Tensor:
    with unset_fake_temporarily():
        return _core.from_dlpack(shared(tensor.detach().cpu().contiguous()), copy=True)


def keys_of(target: Any) -> tuple[str, ...]:
    """Those under which the table may have a node's target."""
    if isinstance(target, torch._ops.OpOverload):
        name = target.overloadpacket.__name__
        if target.namespace in ("gradfuse", "prims"):
            return (target.name(),)
        is_pure = target.namespace == "aten" and not target._schema.is_mutable
        return (f"{name}.{target._overloadname}", name) if is_pure else ()
    is_own = isinstance(target, torch._ops.HigherOrderOperator)
    return (target.__name__,) if is_own or getattr(target, "__module__", "") == "torch" else ()


def is_in(table: Mapping[str, Any], target: Any) -> bool:
    return any(key in table for key in keys_of(target))


def decompositions() -> dict[Any, Any]:
    """PyTorch's own, for the operators that the table lacks."""
    # These are in Core ATen, or are not taken apart by default.
    names = """
        addmv batch_norm_backward col2im diagonal_scatter dist logaddexp2 nansum narrow_copy
        native_batch_norm new_empty_strided permute_copy tril_indices triu_indices unbind_copy
        upsample_bicubic2d upsample_nearest2d_backward upsample_trilinear3d view_copy
        _batch_norm_no_update _batch_norm_with_update_functional
    """.split()  # noqa: SIM905
    further = torch._decomp.get_decompositions([getattr(torch.ops.aten, name) for name in names])
    every = [*torch.export.default_decompositions().items(), *further.items()]
    return {target: function for target, function in every if not is_in(TABLE, target)}


def type_of(value: Any) -> Any:
    """From the fake value of a node."""
    if isinstance(value, list | tuple):
        return [type_of(part) for part in value]
    if not isinstance(value, torch.Tensor):
        return None
    if value.dtype not in DTYPES or value.layout != torch.strided or value.is_nested:
        raise Untranslatable(f"it has a tensor of {value.dtype} and {value.layout}")
    return TensorType(DTYPES[value.dtype], tuple(map(size_of, value.shape)))


def hint_of(size: Any) -> int:
    """A symbolic size's value in the example, with no guard."""
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def stride_order(value: torch.Tensor) -> list[int]:
    """The axes of a fake tensor, from the outermost in memory."""
    return sorted(range(value.ndim), key=lambda axis: -hint_of(value.stride(axis)))


def inverse_of(order: list[int]) -> list[int]:
    """The permutation that undoes this one."""
    return [order.index(axis) for axis in range(len(order))]


def base_of(node: Node) -> Node:
    """The node whose memory this one is a plain view of, which may be itself."""
    view = node.args[0] if node.target is operator.getitem else node
    if not isinstance(view, Node) or not getattr(view.target, "is_view", False):
        return node
    source: Any = view.args[0]
    own, other = node.meta["val"], source.meta["val"]
    is_plain = own.dtype == other.dtype and not any(x.is_conj() or x.is_neg() for x in (own, other))
    return base_of(source) if is_plain else node


def _left_to_pytorch(*_: Any, **__: Any) -> None:
    raise NotImplementedError("it is to draw from one of PyTorch's generators")


def _places(size: Any, stride: Any, offset: int) -> _core.Tensor:
    places = _core.full((), offset, dtype=_core.DType.int64)
    for count, step in zip(size, stride, strict=True):
        places = _core.unsqueeze(places, -1) + _core.arange(count) * step
    return places


def _strided(order: list[int], x: _core.Tensor, *arguments: Any) -> _core.Tensor:
    """`as_strided` or, with a source before the sizes, `as_strided_scatter`."""
    *source, size, stride, offset = arguments
    in_memory = _core.permute(x, order)
    flat, places = _core.ravel(in_memory), _places(size, stride, offset)
    if not source:
        return flat[places]
    changed = _core.reshape(_core.index_put(flat, (places,), source[0]), in_memory.shape)
    return _core.permute(changed, inverse_of(order))


class Translator:
    """Makes programs of a graph, and of the graphs inside it."""

    def __init__(self, generator: _core.Generator | None = None, draws: bool = True) -> None:
        """Without `draws`, the operators that draw random numbers count as missing."""
        self._generator, self._draws = generator, draws
        self.programs: list[Program] = []
        self.has_draws = False
        # The node of each step, by the step's id.
        self.nodes: dict[int, Node] = {}

    def program(self, module: GraphModule, outputs: Any = None) -> Program:
        """`outputs` are nodes that it gives in place of the graph's results."""
        graph = module.graph
        sources = graph.find_nodes(op="placeholder")
        nodes = [node for node in graph.nodes if node.op in ("call_function", "get_attr")]
        uses = {node: Use(number) for number, node in enumerate([*sources, *nodes])}
        outputs = graph.output_node().args[0] if outputs is None else outputs
        results = self._converted(outputs, uses)
        steps = [self._step(module, node, uses) for node in nodes]
        seen: set[int] = set()
        for step in [Step("", "", None, results, {}, None), *reversed(steps)]:
            used: list[Any] = []
            mapped(used.append, (step.args, step.kwargs))
            step.last_uses = list({use.number for use in used if isinstance(use, Use)} - seen)
            seen.update(step.last_uses)
        inputs = [(node.name, self._input_type(node.meta.get("val"))) for node in sources]
        self.programs.append(Program(inputs, steps, results, DTYPES[torch.get_default_dtype()]))
        return self.programs[-1]

    @staticmethod
    def _input_type(value: Any) -> Any:
        return size_of(value) if isinstance(value, torch.SymInt) else type_of(value)

    @staticmethod
    def _converted(arguments: Any, uses: Mapping[Node, Use]) -> Any:
        def convert(value: Any) -> Any:
            if isinstance(value, torch.dtype):
                return DTYPES.get(value, value)
            return uses[value] if isinstance(value, Node) else value

        return mapped(convert, tuple(arguments) if isinstance(arguments, tuple) else arguments)

    def _step(self, module: GraphModule, node: Node, uses: Mapping[Node, Use]) -> Step:
        value = node.meta.get("val")
        step = Step(str(node.target), node.name, None, (), {}, type_of(value))
        self.nodes[id(step)] = node
        if node.op == "get_attr":
            constant = self._attribute(operator.attrgetter(step.operator)(module), node)
            step.function, step.result = lambda: constant, None
            return step
        if isinstance(step.result, list) and all(u.target is operator.getitem for u in node.users):
            taken = {user.args[1] for user in node.users}
            step.result = [part if i in taken else None for i, part in enumerate(step.result)]
        args, kwargs = node.args, {k: v for k, v in node.kwargs.items() if k not in _PLACEMENT}
        step.function = self._function(node, kwargs)
        if is_in(dict.fromkeys(_STRIDED), node.target):
            step.function, args, kwargs = *self._strided_call(node), {}
        elif step.function is None and isinstance(value, torch.SymInt):
            step.function, args, kwargs = lambda size: size, (size_of(value),), {}
        step.args, step.kwargs = self._converted(args, uses), self._converted(kwargs, uses)
        return step

    def _attribute(self, value: Any, node: Node) -> Any:
        if isinstance(value, torch.Tensor):
            type_of(value)
            return copied(value)
        is_run_here = all(is_in(TABLE, user.target) for user in node.users)
        return self.program(value).run if isinstance(value, GraphModule) and is_run_here else None

    def _function(self, node: Node, kwargs: dict[str, Any]) -> Callable[..., Any] | None:
        """It may add to the keywords."""
        target: Any = node.target
        if getattr(target, "__module__", "") in ("_operator", "math", "builtins"):
            return target  # type: ignore[no-any-return]
        if keys_of(target) == ("gradfuse::from_function",):
            return from_function
        if not is_in(TABLE, target):
            return None
        if is_in(DRAWS, target):
            if not self._draws or kwargs.get("generator") is not None:
                return _left_to_pytorch
            self.has_draws = True
            kwargs["generator"] = self._generator
        arguments = target._schema.arguments if hasattr(target, "_schema") else ()
        if any(argument.name == "pin_memory" for argument in arguments):
            kwargs["dtype"] = node.meta["val"].dtype
        return next(TABLE[key] for key in keys_of(target) if key in TABLE)

    @staticmethod
    def _strided_call(node: Node) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """These address the memory under their argument, which only its base has whole."""
        source: Any = node.args[0]
        base, scatters = base_of(source), "scatter" in str(node.target)
        value, count = base.meta["val"], 4 if scatters else 3
        order = stride_order(value)
        offset = node.args[count] if len(node.args) > count else node.kwargs.get("storage_offset")
        is_whole = value.permute(order).is_contiguous() and value.storage_offset() == 0
        if not is_whole or (scatters and base is not source):
            raise Untranslatable(f"{node.target} reads the memory around a view")
        offset = size_of(source.meta["val"].storage_offset()) if offset is None else offset
        return functools.partial(_strided, order), (base, *node.args[1:count], offset)
