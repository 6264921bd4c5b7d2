"""What models are composed with."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from .. import _core, io
from .._errors import Error
from .description import describe


class Modal:
    """What modules and their wrappers share: their variables, and a phase for the whole tree."""

    def train(self, mode: bool = True) -> Self:
        """Puts it and the modules inside it in `Phase.Train`, or else in `Phase.Eval`.

        That holds whenever one of them is called, on every thread and inside any `PhaseScope`.
        """
        return self._set_phase(_core.Phase.Train if mode else _core.Phase.Eval)

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self._set_phase(_core.Phase.Eval)

    def follow_phase(self) -> Self:
        """Makes them follow their thread's phase again, as they do at first."""
        return self._set_phase(None)

    def parameters(self) -> list[_core.Variable]:
        """Each trainable variable once."""
        return _core.parameters(self)

    def named_parameters(self) -> list[tuple[str, _core.Variable]]:
        """The same, with their dotted paths."""
        return _core.named_parameters(self)

    def state_dict(self) -> dict[str, _core.Tensor]:
        """The value of each tensor and variable under its path."""
        return _core.state_dict(self)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> io.LoadReport:
        """The same as `io.load_into`."""
        return io.load_into(self, state_dict, strict=strict)

    def _set_phase(self, phase: _core.Phase | None) -> Self:
        modules = _core._modules(self)
        if not modules:
            raise Error(
                "train and eval need a module, but this wraps a plain function. Call them on the "
                "modules that it uses"
            )
        for module in modules:
            if phase is None:
                vars(module).pop("_own_phase", None)
            else:
                vars(module)["_own_phase"] = phase
        return self


class Module(Modal):
    """The base of a layer or a model: a tree of its attributes. Calling it runs `forward`."""

    forward: Callable[..., Any]
    _own_phase: _core.Phase | None = None

    def is_training(self) -> bool:
        """Whether a call on this thread would be in `Phase.Train`."""
        phase = _core.current_phase() if self._own_phase is None else self._own_phase
        return phase == _core.Phase.Train

    def to(self, device: _core.Device | str) -> Self:
        """Moves the module, which gets new variables. So make its optimiser afterwards."""
        vars(self).update(vars(_core._to(self, device)))
        return self

    def cpu(self) -> Self:
        """The same as `to("cpu")`."""
        return self.to("cpu")

    def cuda(self, index: int = 0) -> Self:
        """Moves the module to a GPU, as `to` does."""
        return self.to(_core.cuda(index))

    def __repr__(self) -> str:
        return describe(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._own_phase is None and _core._module_hooks() is None:
            return self.forward(*args, **kwargs)
        with in_mode_of(self):
            return self._call_between_hooks(args, kwargs)

    def _call_between_hooks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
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


def in_mode_of(module: Module) -> contextlib.AbstractContextManager[object]:
    """Makes the module's phase, if it has one, the thread's."""
    phase = module._own_phase
    return contextlib.nullcontext() if phase is None else _core.PhaseScope(phase)


def or_default(dtype: _core.DType | None) -> _core.DType:
    return _core.get_default_dtype() if dtype is None else dtype


class Sequential(Module):
    """Applies modules or functions in turn. In a tree, their names are their positions."""

    def __init__(self, *layers: Callable[..., Any]) -> None:
        vars(self).update({str(position): layer for position, layer in enumerate(layers)})

    def __len__(self) -> int:
        return sum(name.isdigit() for name in vars(self))

    def __iter__(self) -> Iterator[Any]:
        return (vars(self)[str(position)] for position in range(len(self)))

    def __getitem__(self, position: int) -> Any:
        return [*self][position]

    def forward(self, x: Any) -> Any:
        with in_mode_of(self):
            for layer in self:
                x = layer(x)
        return x
