"""Finds variables inside the static parts of a tree, which whatever walks the tree would miss."""

import dis
import functools
import gc
import logging
import types
from collections.abc import Iterable, Sequence
from typing import Any

from ._core import Variable
from ._errors import DTypeError
from ._sealed import Sealed

_ATOMS = frozenset({str, bytes, int, float, complex, bool, types.NoneType})
# Each of these leads to much of the program, and none owns a model's weights.
_NOT_ENTERED = (
    type,
    types.ModuleType,
    types.FrameType,
    types.BuiltinFunctionType,
    logging.Logger,
    Sealed,
)


@functools.lru_cache(maxsize=1024)
def _global_names(code: types.CodeType) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]


def _used_by(fn: types.FunctionType) -> list[Any]:
    """What it closes over, its defaults, and the globals that it names."""
    named = [fn.__globals__.get(name) for name in _global_names(fn.__code__)]
    return [*(fn.__closure__ or ()), fn.__defaults__, fn.__kwdefaults__, *named]


def _search(root: Any, modules: set[int]) -> tuple[list[Variable], bool]:
    """The variables that `root` leads to outside the tree's modules, and whether it meets one."""
    found, meets_tree = [], False
    seen, left = {id(root): root}, [root]
    while left:
        value = left.pop()
        children: Iterable[Any] = ()
        if isinstance(value, Variable):
            found.append(value)
        elif id(value) in modules:
            meets_tree = True
        elif isinstance(value, types.FunctionType):
            children = (*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__)
        elif not isinstance(value, _NOT_ENTERED):
            children = gc.get_referents(value)
        new = {id(c): c for c in children if type(c) not in _ATOMS and id(c) not in seen}
        seen |= new
        left += new.values()
    return found, meets_tree


def _hidden_in(static: Any, modules: set[int]) -> list[Variable]:
    if not callable(static):
        return _search(static, modules)[0]
    roots = [static]
    while not isinstance(static, types.FunctionType) and "__wrapped__" in _own(static):
        static = static.__wrapped__
    if isinstance(static, types.FunctionType):
        roots = _used_by(static)
    # A function may refer to what owns the tree, such as a trainer, whose other weights are not
    # the tree's. It may also use untrainable variables, such as a counter.
    searches = [_search(root, modules) for root in roots]
    return [v for found, owns in searches if not owns for v in found if v.trainable]


def _own(value: Any) -> Any:
    return getattr(value, "__dict__", ())


def refuse_hidden(statics: Sequence[Any], modules: Sequence[Any], leaves: Sequence[int]) -> None:
    """Raises if a static object holds a variable whose id is not among those of the `leaves`."""
    known, inside = set(leaves), set(map(id, modules))
    for static in statics:
        for variable in _hidden_in(static, inside):
            if variable.id not in known:
                name = getattr(static, "__qualname__", f"a {type(static).__name__}")
                raise DTypeError(
                    f"{name} is a static part of a tree, but holds a variable of shape "
                    f"{tuple(variable.shape)} that is not a leaf, and would be lost. Make that "
                    "variable or its layer an attribute of a module, or an item of a list or a dict"
                )
