"""A graph of PyTorch as a list of gradfuse's operations, which runs without PyTorch."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import _core
from .._errors import Error, ShapeError
from .._sealed import Sealed
from .sizes import Size, Symbols, values_of


class Use(NamedTuple):
    """Among a step's arguments: the result of the input or the step with this number."""

    number: int


class TensorType(NamedTuple):
    dtype: _core.DType
    shape: tuple[Size, ...]

    def zeros(self, symbols: Symbols) -> _core.Tensor:
        return _core.zeros(values_of(self.shape, symbols), dtype=self.dtype)


@dataclasses.dataclass
class Step:
    # The operator, and the node of PyTorch's graph.
    operator: str
    name: str
    # None if the table lacks it. Of several results, one may be a function that gives it.
    function: Callable[..., Any] | None
    args: Sequence[Any]
    kwargs: dict[str, Any]
    # A `TensorType`, a list of those, or None for what is no tensor or is not used.
    result: Any
    # What nothing needs after it.
    last_uses: list[int] = dataclasses.field(default_factory=list)


# It gets a step that gradfuse cannot run, the reason, the step's arguments and the symbols.
Substitute = Callable[[Step, str, Sequence[Any], dict[str, Any], Symbols], Any]


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies the function to all that lies in lists, tuples and dicts."""
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    if isinstance(value, list):
        return [mapped(function, item) for item in value]
    if type(value) is tuple:
        return tuple(mapped(function, item) for item in value)
    return function(value)


def _conformed(found: Any, wanted: Any) -> Any:
    """A step's results with PyTorch's dtypes. It raises if they have other shapes."""
    if isinstance(wanted, list):
        return [part and _conformed(own, part) for own, part in zip(found, wanted, strict=True)]
    if wanted is None:
        return found
    found = found() if callable(found) else found
    if found.ndim != len(wanted.shape) or any(
        type(size.head) is type(own) is int and size.head != own
        for size, own in zip(wanted.shape, found.shape, strict=True)
    ):
        raise NotImplementedError(f"gradfuse gives another shape, {tuple(found.shape)}")
    return found if found.dtype == wanted.dtype else found.to(wanted.dtype)


@dataclasses.dataclass(eq=False, repr=False)
class Program(Sealed):
    # For each input: its name, and a `TensorType`, a `Size` or None.
    inputs: list[tuple[str, Any]]
    steps: list[Step]
    outputs: Sequence[Any]
    default_dtype: _core.DType
    # Without one, what a step raises goes to the caller.
    substitute: Substitute | None = None

    def bind(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """The value of each symbol. It raises for a tensor that the graph was not made for."""
        symbols: dict[str, Any] = {}
        pairs = list(zip(self.inputs, inputs, strict=True))
        sizes: list[tuple[Size, Any]] = []
        for (_, kind), x in pairs:
            if isinstance(kind, TensorType):
                sizes += zip(kind.shape, x.shape, strict=False)
            elif isinstance(kind, Size):
                sizes.append((kind, x))
        # A size that is a symbol goes before one that has to be solved for it.
        for size, value in sorted(sizes, key=lambda pair: not pair[0].is_symbol):
            symbols = size.solved(value) | symbols
        for (name, kind), x in pairs:
            if isinstance(kind, TensorType):
                # Comparing sizes also tells a capture which of its symbols are one.
                wanted = [
                    size.value(symbols) if size.is_known(symbols) else None for size in kind.shape
                ]
                if x.ndim != len(wanted) or any(
                    size is not None and own != size
                    for own, size in zip(x.shape, wanted, strict=True)
                ):
                    raise ShapeError(
                        f"from_torch: {name} must have the shape {tuple(wanted)}, but got "
                        f"{tuple(x.shape)}. Sizes that vary need dynamic_shapes"
                    )
        return symbols

    def run(self, *inputs: Any) -> Any:
        symbols, values = self.bind(inputs), list(inputs)

        def value_of(argument: Any) -> Any:
            if isinstance(argument, Size):
                return argument.value(symbols)
            return values[argument.number] if isinstance(argument, Use) else argument

        with _core.DefaultDTypeScope(self.default_dtype):
            for step in self.steps:
                args, kwargs = mapped(value_of, (step.args, step.kwargs))
                values.append(self._result(step, args, kwargs, symbols))
                for number in step.last_uses:
                    values[number] = None
        return mapped(value_of, self.outputs)

    def _result(self, step: Step, args: Any, kwargs: dict[str, Any], symbols: Symbols) -> Any:
        try:
            if step.function is None:
                raise NotImplementedError("the table of operators lacks it")
            return _conformed(step.function(*args, **kwargs), step.result)
        except (Error, TypeError, ValueError, NotImplementedError) as error:
            if self.substitute is None:
                error.add_note(f"in the node {step.name} ({step.operator}) of PyTorch's graph")
                raise
            return self.substitute(step, str(error).partition("\n")[0], args, kwargs, symbols)
