"""The backend of `torch.compile`. PyTorch makes a forward and a backward graph, and each becomes
one compiled function."""

import contextlib
import functools
import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node

from .. import _core, compiler
from .aten import DRAWS
from .fallback import InPytorch, log
from .lean import leaner_backward_operators
from .program import TensorType
from .sizes import Size, Symbols, size_of, values_of
from .translation import (
    Translator,
    Untranslatable,
    base_of,
    decompositions,
    inverse_of,
    is_in,
    shared,
    stride_order,
)

# PyTorch has guarded the graph already. Further captures are for comparisons of symbolic sizes.
_MOST_CAPTURES = 64


class _View(NamedTuple):
    """How a result lies in the memory of an input, or of a tensor that gradfuse computes."""

    base: Node
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    offset: Size


def _view_of(node: Node) -> _View:
    base, value = base_of(node), node.meta["val"]
    offset = size_of(value.storage_offset() - base.meta["val"].storage_offset())
    return _View(
        base, tuple(map(size_of, value.shape)), tuple(map(size_of, value.stride())), offset
    )


def _check_values(module: GraphModule) -> None:
    for node in module.graph.nodes:
        if node.meta.get("unbacked_bindings"):
            raise Untranslatable(
                f"a size or a number in it depends on values, through {node.target}"
            )
        for value in torch.utils._pytree.tree_leaves(node.meta.get("val")):
            if isinstance(value, torch.Tensor) and value.device.type != "cpu":
                raise Untranslatable(f"it has a tensor on {value.device}")


class _CompiledGraph:
    """Takes and returns PyTorch's tensors, with the strides and the sharing that its graph has."""

    def __init__(self, module: GraphModule, mode: str | None, fallback_random: bool) -> None:
        _check_values(module)
        self._sources = module.graph.find_nodes(op="placeholder")
        self._results = [self._result(node) for node in module.graph.output_node().args[0]]
        bases = dict.fromkeys(each.base for each in self._results if isinstance(each, _View))
        self._computed = [base for base in bases if base.op != "placeholder"]
        self._orders = [stride_order(base.meta["val"]) for base in self._computed]
        self._own_views = list(map(_view_of, self._computed))
        self._generator = _core.Generator(0)
        translator = Translator(self._generator, draws=not fallback_random)
        self._program = translator.program(module, self._computed)
        for program in translator.programs:
            program.substitute = InPytorch(translator.nodes)
        self._lock = threading.Lock() if translator.has_draws else None
        self._plan_inputs()
        self._run = compiler.compile(
            self._body,
            mode=mode,
            frozen=True,
            dynamic=False,
            recompile_limit=_MOST_CAPTURES,
            name="torch.compile",
        )
        self._layouts = functools.lru_cache(256)(self._layouts_for)

    @staticmethod
    def _result(node: Any) -> Any:
        value = node.meta["val"] if isinstance(node, Node) else node
        if isinstance(value, torch.Tensor):
            return _view_of(node)
        if isinstance(value, torch.SymFloat | torch.SymBool):
            raise Untranslatable(f"it returns a {type(value).__name__}")
        return size_of(value) if isinstance(value, torch.SymInt) else value

    def _plan_inputs(self) -> None:
        """Finds the symbolic axes, and an argument and perhaps an axis that gives each symbol."""
        self._dynamic_axes: dict[int, list[int]] = {}
        self._symbols: dict[str, tuple[int, int | None]] = {}
        for position, (name, kind) in enumerate(self._program.inputs):
            if isinstance(kind, TensorType):
                axes = [axis for axis, size in enumerate(kind.shape) if isinstance(size.head, str)]
                self._dynamic_axes[position] = axes
                self._symbols |= {
                    kind.shape[a].head: (position, a) for a in axes if kind.shape[a].is_symbol
                }
            elif kind is None and not isinstance(self._sources[position].meta.get("val"), int):
                raise Untranslatable(f"its argument {name} is neither a tensor nor an integer")
            elif kind is not None and kind.is_symbol:
                self._symbols.setdefault(kind.head, (position, None))
        for result in self._results:
            sizes = (
                (*result.shape, *result.strides, result.offset)
                if isinstance(result, _View)
                else [result]
            )
            if not all(size.is_known(self._symbols) for size in sizes if isinstance(size, Size)):
                raise Untranslatable(
                    "the sizes of a result do not follow from those of the arguments"
                )

    def _body(self, *given: Any) -> list[_core.Tensor]:
        inputs = [
            x.shape[0] if isinstance(x, _core.Tensor) and position not in self._dynamic_axes else x
            for position, x in enumerate(given)
        ]
        results = self._program.run(*inputs)
        return [
            _core.contiguous(_core.permute(*pair))
            for pair in zip(results, self._orders, strict=True)
        ]

    def _argument(self, position: int, value: Any) -> Any:
        if position not in self._dynamic_axes:
            # An integer stays symbolic as the size of a tensor that takes no memory.
            is_symbolic = self._program.inputs[position][1] is not None and value > 1
            return (
                compiler.mark_dynamic(_core.zeros(()).expand((value,)), 0) if is_symbolic else value
            )
        # The token that orders effects is traced as an empty tensor, and passed as None.
        tensor = _core.zeros(0) if value is None else shared(value)
        for axis in self._dynamic_axes[position]:
            tensor = compiler.mark_dynamic(tensor, axis)
        return tensor

    def _layouts_for(self, sizes: tuple[int, ...]) -> tuple[list[Any], list[Any]]:
        """The shapes and strides of the computed tensors, and what gives each result."""
        symbols: Symbols = dict(zip(self._symbols, sizes, strict=True))

        def evaluated(each: Any) -> Any:
            if not isinstance(each, _View):
                return each.value(symbols) if isinstance(each, Size) else each
            return (
                values_of(each.shape, symbols),
                values_of(each.strides, symbols),
                each.offset.value(symbols),
            )

        return [evaluated(view)[:2] for view in self._own_views], list(
            map(evaluated, self._results)
        )

    def __call__(self, args: list[Any]) -> list[Any]:
        sizes = tuple(
            args[i] if axis is None else args[i].shape[axis] for i, axis in self._symbols.values()
        )
        with self._lock or contextlib.nullcontext():
            if self._lock:
                # So `torch.manual_seed` decides the draws, and `checkpoint` can repeat them.
                self._generator.manual_seed(int(torch.randint(2**63 - 1, ())))
            computed = _core._exclusive(self._run(*map(self._argument, range(len(args)), args)))
        own_layouts, layouts = self._layouts(sizes)
        bases = dict(zip(self._sources, args, strict=True))
        for base, tensor, order, layout in zip(
            self._computed, computed, self._orders, own_layouts, strict=True
        ):
            bases[base] = _laid_out(
                torch.utils.dlpack.from_dlpack(tensor.__dlpack__()), order, *layout
            )
        args.clear()
        return [
            _viewed(bases[result.base], *layout) if isinstance(result, _View) else layout
            for result, layout in zip(self._results, layouts, strict=True)
        ]


def _laid_out(tensor: torch.Tensor, order: list[int], shape: Any, strides: Any) -> torch.Tensor:
    """A tensor with these strides, from one whose axes are in the `order` of its memory."""
    if tensor.shape == shape and tensor.stride() == strides and order == sorted(order):
        return tensor
    own = tensor.permute(inverse_of(order))
    if any(size > 1 and stride == 0 for size, stride in zip(shape, strides, strict=True)):
        return own  # Only memory that was never written can overlap itself.
    if all(size < 2 or a == b for size, a, b in zip(shape, own.stride(), strides, strict=True)):
        return torch.empty(0, dtype=own.dtype).set_(own.untyped_storage(), 0, shape, strides)
    return torch.empty_strided(shape, strides, dtype=own.dtype).copy_(own)


def _viewed(base: torch.Tensor, shape: Any, strides: Any, offset: int) -> torch.Tensor:
    if offset == 0 and base.shape == shape and base.stride() == strides:
        return base
    return base.as_strided(shape, strides, base.storage_offset() + offset)


class _Graph:
    """What PyTorch calls. It runs the graph in PyTorch if gradfuse turns out to be unable to."""

    def __init__(self, module: GraphModule, _: Sequence[Any], **settings: Any) -> None:
        self._module = module
        self._boxed_call = True  # It takes a list, which it may clear.
        try:
            self._compiled: _CompiledGraph | None = _CompiledGraph(module, **settings)
        except Untranslatable as reason:
            self._give_up(reason)

    def _give_up(self, reason: Exception) -> None:
        log.warning("a whole graph runs in PyTorch: %s", reason)
        self._compiled = None

    def __call__(self, args: list[Any]) -> Any:
        if self._compiled:
            try:
                return self._compiled(args)
            except Untranslatable as reason:
                self._give_up(reason)
        return self._module(*args)


def _partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """A checkpoint keeps its random numbers, since only PyTorch could draw the same ones again."""
    for node in joint.graph.nodes:
        if is_in(DRAWS, node.target) and node.meta.pop("recompute", None):
            parts = [user for user in node.users if user.target is operator.getitem]
            for kept in parts or [node]:
                kept.meta["recompute"] = torch.utils.checkpoint.CheckpointPolicy.MUST_SAVE
    return min_cut_rematerialization_partition(joint, *args, **kwargs)


@functools.cache
def _decompositions() -> dict[Any, Any]:
    return decompositions() | leaner_backward_operators()


def compile_graph(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="gradfuse")` calls.

    mode: one of `gradfuse.compile`.
    options: with "fallback_random", PyTorch draws the random numbers, as it does eagerly.
    """
    if unknown := set(options or {}) - {"fallback_random"}:
        raise ValueError(f"gradfuse has only the option fallback_random, but got {sorted(unknown)}")
    compile_one = functools.partial(
        _Graph, mode=mode, fallback_random=bool((options or {}).get("fallback_random"))
    )
    backend = aot_autograd(
        fw_compiler=compile_one,
        decompositions=_decompositions(),
        partition_fn=_partition,
    )
    return backend(module, example_inputs)  # type: ignore[no-any-return]
