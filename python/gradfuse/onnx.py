"""Models in the ONNX format, as modules."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _core
from ._errors import ShapeError
from ._export import ExportedProgram, export_program
from ._modules.imported import Imported, as_tensor, named_outputs
from ._sealed import Sealed
from .io import Path

__all__ = ["Model", "Port", "load"]


class Port(NamedTuple):
    """The `name`, `dtype` and `shape` of an input or an output. What the file leaves open is None.

    Each size is a number, or the name of a free size. That name may be empty.
    """

    name: str
    dtype: _core.DType | None
    shape: tuple[int | str, ...] | None


def _ports(listed: list[Any]) -> tuple[Port, ...]:
    return tuple(
        Port(n, dtype, None if shape is None else tuple(shape)) for n, dtype, shape in listed
    )


class _Network(Sealed):
    def __init__(self, core: _core._OnnxNetwork, weight_names: list[str]) -> None:
        self.core, self.weight_names = core, weight_names
        self.inputs, self.outputs = _ports(core.inputs), _ports(core.outputs)
        self.results = named_outputs(tuple(port.name for port in self.outputs))


class Model(Imported):
    """A function of public operations, so every transform takes it.

    As a tree, it has the file's floating-point weights under their names there.
    """

    def __init__(self, core: _core._OnnxNetwork, weights: list[tuple[str, _core.Variable]]) -> None:
        super().__init__(dict(weights))
        self._network = _Network(core, [name for name, _ in weights])

    def forward(self, /, *inputs: Any, **named: Any) -> Any:
        """Takes the inputs in the graph's order, or by name as keywords or in a dict.

        It gives a tensor if there is one output. Otherwise it gives a named tuple, which can also
        be indexed by name.
        """
        network = self._network
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            return self.forward(**inputs[0], **named)
        given = list(map(as_tensor, inputs))
        if named:
            names = [port.name for port in network.inputs]
            if len(inputs) > len(names) or named.keys() & names[: len(inputs)]:
                raise ShapeError(f"onnx.Model: needs each of the inputs {names} once")
            named = dict(zip(names, given, strict=False)) | {
                n: as_tensor(x) for n, x in named.items()
            }
        weights = [self._unprefixed[name] for name in network.weight_names]
        results = network.core.run(weights, named or given)
        return results[0] if len(results) == 1 else network.results(*results)

    def inputs(self) -> tuple[Port, ...]:
        """In the graph's order."""
        return self._network.inputs

    def outputs(self) -> tuple[Port, ...]:
        """In the graph's order."""
        return self._network.outputs

    def example_inputs(self, sizes: Mapping[str, int] | None = None) -> tuple[_core.Tensor, ...]:
        """Inputs of ones.

        sizes: values for free sizes, by their names. One that is not given is marked dynamic, and
            is 2 if it is only ever a first axis, and else 64.
        """
        weights = [self._unprefixed[name] for name in self._network.weight_names]
        return tuple(self._network.core.example_inputs(weights, dict(sizes or {})))

    def to_program(self, sizes: Mapping[str, int] | None = None) -> ExportedProgram:
        """Exports it with those inputs."""
        return export_program(self, self.example_inputs(sizes))

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(p.name for p in ports) for ports in (self.inputs(), self.outputs())
        )
        return f"onnx.Model({inputs} -> {outputs}, with {len(self._unprefixed)} weights)"


def load(path: Path, *, device: _core.Device | str = "cpu") -> Model:
    """Reads a model, and its external data.

    One that is damaged, or that needs operators which are not supported, is a `FormatError`.
    """
    return Model(*_core._load_onnx(path, device))
