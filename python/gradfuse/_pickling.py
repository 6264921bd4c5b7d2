"""The functions that pickles name, which therefore keep their names and their parameters."""

import copyreg
import weakref
from typing import Any

from . import _core


def tensor(
    data: bytes, dtype: str, shape: tuple[int, ...], device: _core.Device | None = None
) -> _core.Tensor:
    made = _core._tensor_from_bytes(data, _core.DType[dtype], shape)
    return made if device is None else made.to(device)


def variable(value: _core.Tensor, trainable: bool) -> _core.Variable:
    return _core.Variable(value, trainable=trainable)


def generator(state: _core.Tensor) -> _core.Generator:
    made = _core.Generator()
    made.set_state(state)
    return made


def same(value: Any) -> Any:
    return value


def operation(name: str) -> Any:
    return getattr(_core, name)


class _State:
    """One object for all that share a variable's cell or a generator's state.

    Pickle and `deepcopy` take each object once, so an optimiser's copy has its model's weights.
    """

    def __init__(self, owner: _core.Variable | _core.Generator) -> None:
        self._owner = owner

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._owner, _core.Variable):
            return variable, (self._owner.detach(), self._owner.trainable)
        return generator, (self._owner.get_state(),)


_states: weakref.WeakValueDictionary[tuple[type, int], _State] = weakref.WeakValueDictionary()


def reduce_shared(owner: _core.Variable | _core.Generator, number: int) -> tuple[Any, ...]:
    return same, (_states.setdefault((type(owner), number), _State(owner)),)


# A `Sequential` may hold an operation, such as `relu`.
copyreg.pickle(type(_core.relu), lambda function: (operation, (function.__name__,)))
