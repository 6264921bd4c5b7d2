"""One result of `torch.export`, as a function of gradfuse's tensors."""

import collections
import contextlib
import dataclasses
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from .. import _core
from .._errors import DTypeError, Error, ShapeError
from .._modules.imported import as_tensor, named_outputs
from .program import Program, Step, TensorType, Use, mapped
from .sizes import Size, Symbols, size_of
from .translation import (
    Translator,
    Untranslatable,
    copied,
    decompositions,
    hint_of,
)


def _template(spec: pytree.TreeSpec, leaves: Iterator[Any]) -> Any:
    """A tree of PyTorch as one of gradfuse. A class with named parts becomes a named tuple."""
    if spec.is_leaf():
        return next(leaves)
    parts = [_template(child, leaves) for child in spec.children()]
    if spec.type in (tuple, list):
        return spec.type(parts)
    if spec.type in (dict, collections.OrderedDict):
        return dict(zip(spec.context, parts, strict=True))
    names = getattr(spec.context, "_fields", spec.context)
    # A dataclass also lists its fields that are None.
    if dataclasses.is_dataclass(spec.type) and names and isinstance(names[0], list):
        names = names[0]
    is_named = isinstance(names, Sequence) and len(names) == len(parts)
    return named_outputs(tuple(map(str, names)))(*parts) if is_named else tuple(parts)


def _filled(template: Any, leaves: Sequence[Any]) -> Any:
    def fill(part: Any) -> Any:
        return leaves[part.number] if isinstance(part, Use) else type(part)(*mapped(fill, [*part]))

    return mapped(fill, template)


def _gather(template: Any, given: Any, leaves: dict[int, Any]) -> None:
    """Takes the leaves of arguments, which must have the structure of the example."""
    if isinstance(template, Use):
        leaves[template.number] = given
        return
    if isinstance(template, dict):
        if not isinstance(given, Mapping) or given.keys() != template.keys():
            found: Any = sorted(given) if isinstance(given, Mapping) else type(given).__name__
            raise ShapeError(f"from_torch: needs the names {sorted(template)}, but got {found}")
        template, given = template.values(), [given[key] for key in template]
    elif not isinstance(given, Sequence) or len(given) != len(template):
        found = len(given) if isinstance(given, Sequence) else type(given).__name__
        raise ShapeError(
            f"from_torch: needs {len(template)} values, as the example has, but got {found}"
        )
    for parts in zip(template, given, strict=True):
        _gather(*parts, leaves)


def _detach_without_grad(module: torch.fx.GraphModule) -> None:
    """Decomposing a graph forgets its `no_grad` blocks, so their results are detached first."""
    for node in list(module.graph.nodes):
        if node.target is not torch.ops.higher_order.wrap_with_set_grad_enabled or node.args[0]:
            continue
        for result in list(node.users):
            if result.target is operator.getitem and isinstance(
                result.meta.get("val"), torch.Tensor
            ):
                users = [user for user in result.users if user.op != "output"]
                with module.graph.inserting_after(result):
                    detached = module.graph.call_function(torch.ops.aten.detach.default, (result,))
                detached.meta = dict(result.meta)
                for user in users:
                    user.replace_input_with(result, detached)
    module.recompile()


def _refuse_unsupported(programs: Sequence[Program], inputs: Sequence[Any]) -> None:
    """Tries the last program without values, and raises with all the steps that fail."""
    refused: dict[str, list[str]] = collections.defaultdict(list)
    for step in (step for program in programs for step in program.steps):
        if step.function is None:
            refused[step.operator].append(step.name)

    def note(step: Step, reason: str, _: Any, __: Any, symbols: Symbols) -> Any:
        if step.result is None or "meta" in reason:
            raise Untranslatable  # What follows depends on values.
        if step.function is not None:
            refused[f"{step.operator} ({reason})"].append(step.name)
        return mapped(lambda kind: kind and kind.zeros(symbols), step.result)

    context = _core.ExecutionContext.eager()
    context.backend = "meta"
    with context, contextlib.suppress(Untranslatable, KeyError):
        dataclasses.replace(programs[-1], substitute=note).run(*inputs)
    if refused:
        lines = "".join(f"\n  {what}: {', '.join(names)}" for what, names in refused.items())
        raise Error(f"from_torch: the module has what is not supported:{lines}")


def _guards_of(exported: torch.export.ExportedProgram, fakes: Sequence[Any]) -> list[Size]:
    """What the module's code has assumed of the sizes. PyTorch also takes each to be at least 2."""
    sizes = [
        size
        for x in fakes
        if torch.is_tensor(x)
        for size in x.shape
        if isinstance(size, torch.SymInt)
    ]
    guards = [Size("GreaterThan", (size_of(size), Size(2))) for size in sizes]
    for known in {id(size.node.shape_env): size.node.shape_env for size in sizes}.values():
        guards += [size_of(known.replace(guard.expr)) for guard in known.guards]
    free = {symbol for size in sizes for symbol in size.node.expr.free_symbols}
    for symbol, limits in exported.range_constraints.items():
        for relation, limit in (("GreaterThan", limits.lower), ("LessThan", limits.upper)):
            if symbol in free and limit.is_Integer:
                guards.append(Size(relation, (size_of(symbol), Size(int(limit)))))
    return list(dict.fromkeys(guards))


class Export:
    """The graph for one mode and some sizes, and where its inputs come from and its outputs go."""

    def __init__(self, exported: torch.export.ExportedProgram, weights: Mapping[str, Any]) -> None:
        _detach_without_grad(exported.graph_module)
        exported = exported.run_decompositions(decompositions())
        signature, translator = exported.graph_signature, Translator()
        self._program = translator.program(exported.graph_module)
        self._assigned = [self._assigned_by(spec) for spec in signature.output_specs]
        stored = {**exported.state_dict, **exported.constants}
        # The name of a weight, a constant, or the number of a leaf of the arguments.
        self._sources: list[Any] = []
        self._fixed: dict[int, Any] = {}
        leaves = 0
        for spec in signature.input_specs:
            if spec.kind == InputKind.USER_INPUT:
                if hasattr(spec.arg, "value"):
                    self._fixed[leaves] = spec.arg.value
                self._sources.append(Use(leaves))
                leaves += 1
            elif spec.target in weights or spec.target in self._assigned:
                self._sources.append(spec.target)
            elif isinstance(stored.get(spec.target), torch.Tensor):
                self._sources.append(copied(stored[spec.target]))
            else:
                raise Untranslatable(f"it needs {spec.arg.name}, which is no tensor")
        self._arguments, self._results = (
            _template(spec, map(Use, range(spec.num_leaves)))
            for spec in (exported.call_spec.in_spec, exported.call_spec.out_spec)
        )
        fakes = [node.meta.get("val") for node in exported.graph.find_nodes(op="placeholder")]
        self._guards = _guards_of(exported, fakes)
        _refuse_unsupported(
            translator.programs, list(map(self._example, fakes, self._program.inputs))
        )

    @staticmethod
    def _assigned_by(spec: Any) -> str | None:
        if spec.kind not in (
            OutputKind.USER_OUTPUT,
            OutputKind.BUFFER_MUTATION,
            OutputKind.PARAMETER_MUTATION,
        ):
            raise Untranslatable(f"it changes its argument {spec.target}, or has other effects")
        return None if spec.kind == OutputKind.USER_OUTPUT else str(spec.target)

    @staticmethod
    def _example(fake: Any, described: tuple[str, Any]) -> Any:
        if isinstance(fake, torch.Tensor):
            return _core.zeros((), dtype=described[1].dtype).expand(
                [hint_of(n) for n in fake.shape]
            )
        return hint_of(fake) if isinstance(fake, torch.SymInt) else fake

    def _input(self, source: Any, described: tuple[str, Any], leaves: Mapping[int, Any]) -> Any:
        (name, kind), given = described, leaves[source.number]
        if isinstance(kind, TensorType):
            given = as_tensor(given)
            if given.dtype != kind.dtype:
                raise DTypeError(
                    f"from_torch: {name} must be {kind.dtype.name}, but got {given.dtype.name}"
                )
            return given
        wanted = self._fixed.get(source.number, given)
        if isinstance(given, _core.Tensor) or (given is not wanted and given != wanted):
            raise ShapeError(
                f"from_torch: {name} must be {wanted!r}, as in the example, but got {given!r}"
            )
        return given

    def inputs(self, weights: Mapping[str, _core.Variable], args: Any, kwargs: Any) -> list[Any]:
        """Those of the graph. It raises for arguments that are not like the example."""
        leaves: dict[int, Any] = {}
        _gather(self._arguments, (args, kwargs), leaves)
        inputs = []
        for source, described in zip(self._sources, self._program.inputs, strict=True):
            if isinstance(source, str):
                if weights[source].dtype != described[1].dtype:
                    raise DTypeError(
                        "from_torch: its dtypes are fixed, so convert the module in PyTorch first"
                    )
                source = weights[source].value()
            inputs.append(
                self._input(source, described, leaves) if isinstance(source, Use) else source
            )
        return inputs

    def free_axes(self, inputs: Sequence[Any], fixes_all: bool) -> dict[int, dict[int, int | None]]:
        """For each leaf of the arguments, the axes that the graph does not fix.

        Those that a guard objects to, or else all, have their sizes. The others have None.
        """
        symbols = self._program.bind(inputs)
        blamed = {name for guard in self._failing(symbols) for name in guard.names()}
        return {
            source.number: {
                axis: int(x.shape[axis]) if fixes_all or size.names() & blamed else None
                for axis, size in enumerate(kind.shape)
                if size.names()
            }
            for source, (_, kind), x in zip(
                self._sources, self._program.inputs, inputs, strict=True
            )
            if isinstance(source, Use) and isinstance(kind, TensorType)
        }

    def _failing(self, symbols: Symbols) -> list[Size]:
        return [g for g in self._guards if not (g.is_known(symbols) and g.value(symbols))]

    def serves(self, inputs: Sequence[Any]) -> bool:
        """Whether the module's code would do for these sizes what it did for the example's."""
        try:
            return not self._failing(self._program.bind(inputs))
        except ShapeError:
            return False

    def run(self, weights: Mapping[str, _core.Variable], inputs: Sequence[Any]) -> Any:
        results = list(zip(self._assigned, self._program.run(*inputs), strict=True))
        for name, value in results:
            if name is not None:
                weights[name].assign(value)
        return _filled(self._results, [value for name, value in results if name is None])

    def assigned(self) -> list[str]:
        return [name for name in self._assigned if name is not None]
