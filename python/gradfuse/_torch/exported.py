"""What `from_torch` returns."""

import collections
import contextlib
import dataclasses
import operator
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from .. import _core, compiler
from .._errors import DTypeError, Error, ShapeError
from .._modules.imported import Imported, as_tensor, named_outputs
from .._sealed import Sealed
from .custom_functions import marking_custom_functions
from .program import Program, Step, TensorType, Use, mapped
from .sizes import Symbols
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
            found = sorted(given) if isinstance(given, Mapping) else type(given).__name__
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


class _Export:
    """The graph of one mode, and where its inputs come from and its outputs go."""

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
        self._ranges = {
            str(s): (float(r.lower), float(r.upper)) for s, r in exported.range_constraints.items()
        }
        fakes = [node.meta.get("val") for node in exported.graph.find_nodes(op="placeholder")]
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

    def run(self, weights: Mapping[str, _core.Variable], args: Any, kwargs: Any) -> Any:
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
        for symbol, size in self._program.bind(inputs).items():
            least, most = self._ranges.get(symbol, (0, float("inf")))
            # PyTorch traces as if a size were at least 2, and still takes smaller ones.
            if (least > 2 and size < int(least)) or (most < float("inf") and size > int(most)):
                raise ShapeError(
                    f"from_torch: a size must be from {least:.0f} to {most:.0f}, but got {size}"
                )
        results = list(zip(self._assigned, self._program.run(*inputs), strict=True))
        for name, value in results:
            if name is not None:
                weights[name].assign(value)
        return _filled(self._results, [value for name, value in results if name is None])

    def assigned(self) -> list[str]:
        return [name for name in self._assigned if name is not None]


class _Source(Sealed):
    """PyTorch's module and its example. Each mode is exported when it is first needed."""

    def __init__(
        self, module: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any
    ) -> None:
        def example(value: Any) -> Any:
            return torch.from_dlpack(value, copy=True) if isinstance(value, _core.Tensor) else value

        self.module = module
        self._example = pytree.tree_map(
            example, (tuple(args) if isinstance(args, tuple | list) else (args,), kwargs)
        )
        self._dynamic_shapes = dynamic_shapes
        self._lock = threading.Lock()
        self._exports = {module.training: self._export()}

    def _export(self) -> _Export:
        with marking_custom_functions():
            exported = torch.export.export(
                self.module, *self._example, dynamic_shapes=self._dynamic_shapes
            )
        try:
            return _Export(exported, self.module.state_dict())
        except Untranslatable as reason:
            raise Error(f"from_torch: the module is not supported: {reason}") from None

    def export_for(self, training: bool) -> _Export:
        if training in self._exports:
            return self._exports[training]
        with self._lock, compiler.disable_capture():
            modes = {part: part.training for part in self.module.modules()}
            try:
                self.module.train(training)
                return self._exports.setdefault(training, self._export())
            finally:
                for part, mode in modes.items():
                    part.training = mode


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
        for name in self._source.export_for(module.training).assigned():
            tensors.setdefault(name, operator.attrgetter(name)(module))
        # Tied weights stay one variable.
        distinct = {id(tensor): tensor for tensor in tensors.values()}
        variables = {
            key: _core.Variable(copied(x), trainable=x.requires_grad) for key, x in distinct.items()
        }
        super().__init__({name: variables[id(tensor)] for name, tensor in tensors.items()})
        self.train(module.training)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._source.export_for(self.is_training()).run(self._unprefixed, args, kwargs)

    def __repr__(self) -> str:
        name = type(self._source.module).__name__
        return f"from_torch({name}, with {len(self._unprefixed)} weights)"
