"""Takes a snapshot of all that running code can reach.

The tracker gives the names on each line before that line runs. Code can get to an object only
through a global, a cell, an attribute with such a name, or a container. So following those from the
function finds all that it can read, before it can have changed any of it.
"""

import argparse
import array
import collections
import dataclasses
import enum
import functools
import gc
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .. import _core
from .._callables import cells_of
from .._modules.module import Module
from .._sealed import Sealed
from . import snapshot
from .purity import (
    IMPURE_METHODS,
    REFLECTIVE_NAMES,
    is_immutable,
    is_library,
    is_native,
    is_pure,
    is_pure_module,
    native_base,
)
from .snapshot import MISSING, Check

# Beyond these, checking a snapshot would take longer than entering the body.
_MOST_VALUES = 100_000
_MOST_ARRAY_BYTES = 1 << 20

_ATOMS = frozenset({bool, int, float, complex, str, bytes, types.NoneType})
_CONTAINERS = (tuple, list, dict, set, frozenset, collections.deque)
# The library reads all attributes of these, to flatten, compare or print them.
_RECORDS = (Module, types.SimpleNamespace, argparse.Namespace)
# The attributes in which the interpreter's own wrappers hold other objects.
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}


class Unknowable(Exception):
    """No snapshot can show that the function would do the same again. The message says why."""


def _array_contents(values: Any) -> tuple[Any, ...]:
    return values.shape, values.dtype, values.tobytes()


def _ordered_keys(holder: Any) -> tuple[Any, ...]:
    return tuple(collections.OrderedDict.keys(holder))


def _is_record(value: object) -> bool:
    return issubclass(type(value), _RECORDS) or dataclasses.is_dataclass(type(value))


class Reach:
    """A snapshot that grows with the names that the code is about to use."""

    def __init__(self, is_lenient: bool = False) -> None:
        """A lenient one passes over the objects that it cannot hold."""
        self._is_lenient = is_lenient
        self.checks: list[Check] = []
        self.uses_json = False
        self._names = {"forward", "_value_"}  # Modules and enums use these unseen.
        self._texts: set[str] = set()
        # Whether code has run that can make up the names of attributes.
        self._is_reflective = False
        # What to do once a name is used, and once a function's code runs.
        self._by_name: dict[str, list[Callable[[], None]]] = collections.defaultdict(list)
        self._by_code: dict[types.CodeType, list[Callable[[], None]]] = {}
        self._running: set[types.CodeType] = set()
        # Holding the objects keeps their ids from being used again.
        self._seen: dict[tuple[int, Any], Any] = {}
        self._left: list[tuple[Any, str, bool]] = []
        self._count = 0

    def add(self, value: Any, name: str) -> None:
        self._push(value, name)
        self._settle()

    def named(self) -> list[Any]:
        """The modules, dataclasses and variables that the code can get hold of."""
        return [
            value
            for (_, role), value in self._seen.items()
            if role is True and (_is_record(value) or type(value) is _core.Variable)
        ]

    def start(self, code: types.CodeType) -> bool:
        """Says that a function with this code runs. Returns whether one has been reached."""
        self._running.add(code)
        for action in self._by_code.get(code, ()):
            action()
        self._settle()
        return code in self._by_code

    def use_names(self, names: Iterable[str]) -> None:
        for name in set(names) - self._names:
            if name in IMPURE_METHODS:
                raise Unknowable(f"it uses {name}")
            self._names.add(name)
            for action in self._by_name.pop(name, ()):
                action()
            if name in REFLECTIVE_NAMES:
                self._reflect()
        self._settle()

    def use_texts(self, texts: set[str]) -> None:
        """Strings count as names once they can be used as those."""
        self._texts |= texts
        if self._is_reflective:
            self.use_names(self._texts - IMPURE_METHODS)

    def use_globals(self, own: dict[str, Any], builtins: dict[str, Any], names: set[str]) -> None:
        for name in names:
            for space in (own, builtins):
                if self._is_new(space, name):
                    self._check(snapshot.item(space, name, f"the global {name}"))
                if name in space:
                    break
        self._settle()

    def use_import(self, frame: types.FrameType, name: str) -> None:
        relative = f"{frame.f_globals.get('__package__')}.{name}".rstrip(".")
        found = [each for each in (name, name.partition(".")[0], relative) if each in sys.modules]
        if name not in found and relative not in found:
            raise Unknowable(f"it imports {name}")
        for each in found:
            self.add(sys.modules[each], each)

    def _is_new(self, value: Any, role: Any) -> bool:
        is_new = (id(value), role) not in self._seen
        self._seen[id(value), role] = value
        return is_new

    def _push(self, value: Any, name: str, is_named: bool = True) -> None:
        """What is not named is only a part of a tree, which the library may flatten."""
        self._count += 1
        if self._count > _MOST_VALUES:
            raise Unknowable(f"it can reach over {_MOST_VALUES} values, through {name}")
        if type(value) not in _ATOMS and value is not MISSING and self._is_new(value, is_named):
            self._left.append((value, name, is_named))

    def _check(self, check: Check) -> None:
        self.checks.append(check)
        self._push(check.expected, check.name)

    def _settle(self) -> None:
        while self._left:
            try:
                self._visit(*self._left.pop())
            except Unknowable:
                if not self._is_lenient:
                    raise

    def _when_named(self, name: Any, action: Callable[[], None]) -> None:
        if self._is_reflective or name in self._names:
            action()
        else:
            self._by_name[name].append(action)

    def _reflect(self) -> None:
        self._is_reflective = True
        self._names |= self._texts - IMPURE_METHODS
        while self._by_name:
            for action in self._by_name.popitem()[1]:
                action()

    def _visit(self, value: Any, name: str, is_named: bool) -> None:
        kind = type(value)
        if kind is _core.Tensor and _core._is_borrowed(value):
            raise Unknowable(f"{name} shares its memory with another library")
        if issubclass(kind, Sealed):
            return
        if not (is_named or callable(value) or issubclass(kind, _CONTAINERS) or _is_record(value)):
            return
        if kind is types.FunctionType:
            self._visit_function(value, name)
        elif issubclass(kind, types.ModuleType):
            self._visit_module(value)
        elif issubclass(kind, type):
            self._visit_class(value, name)
        elif kind is types.BuiltinFunctionType:
            self._visit_builtin(value, name)
        elif kind in _PARTS:
            for part in _PARTS[kind]:
                self._push(getattr(value, part), name)
        elif kind is types.WrapperDescriptorType and value.__name__ in REFLECTIVE_NAMES:
            self._reflect()
        elif kind is types.MappingProxyType:
            self._push(gc.get_referents(value)[0], name)
        else:
            self._visit_instance(value, name, is_named)

    def _require_pure(self, module: object, own_name: str, name: str) -> None:
        if not is_pure(module, own_name):
            raise Unknowable(f"it uses {name}")
        if own_name in REFLECTIVE_NAMES or module == "copy":
            self._reflect()
        self.uses_json |= module == "json"

    def _visit_builtin(self, function: Any, name: str) -> None:
        owner = function.__self__
        if owner is None or isinstance(owner, types.ModuleType):
            module = function.__module__ or getattr(owner, "__name__", None)
            self._require_pure(module, function.__name__, name)
        else:
            self._push(owner, name)

    def _visit_function(self, function: types.FunctionType, name: str) -> None:
        code = function.__code__
        cells = cells_of(function)
        module = function.__globals__.get("__name__")
        if is_library(module):
            self._require_pure(module, code.co_name, name)
            # It may wrap a function of the user's. Its other cells are its own business.
            kinds = (tuple, list, dict) if module == "functools" else (tuple, list)
            for holder in cells.values():
                inside = snapshot.cell(holder, name).expected
                if callable(inside) or type(inside) in kinds:
                    self._push(inside, name)
            return

        def check_cell(key: str) -> None:
            if self._is_new(cells[key], "cell"):
                self._check(snapshot.cell(cells[key], f"the closure's {key}"))

        def check_function() -> None:
            if self._is_new(function, "definition"):
                self.checks.append(snapshot.function(function))

        def on_running() -> None:
            check_function()
            for defaults in (function.__defaults__, function.__kwdefaults__):
                self._push(defaults, f"a default of {code.co_name}")
            for key in cells:
                self._when_named(key, functools.partial(check_cell, key))

        if self._is_new(function, "function"):
            self._by_code.setdefault(code, []).append(on_running)
            if code in self._running:
                on_running()
            self._add_attributes(vars(function), name)
            self._when_named("__name__", check_function)

    def _visit_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        space = vars(module)
        if not self._is_new(module, "module"):
            return
        if not is_library(name):
            return self._add_attributes(space, name)
        # A library's module gains attributes as its parts are imported, and has too many to follow.
        for key in space.keys() | {"random"}:
            if key in self._names:
                self._check_library_name(module, key)
            else:
                self._by_name[key].append(functools.partial(self._check_library_name, module, key))
        if self._is_reflective and not is_pure_module(name):
            raise Unknowable(f"it may use anything in {name}")

    def _check_library_name(self, module: types.ModuleType, key: str) -> None:
        if key in self._names:
            self._check(snapshot.item(vars(module), key, f"{module.__name__}.{key}"))
        elif not is_pure_module(module.__name__):
            raise Unknowable(f"it may use anything in {module.__name__}")

    def _add_attributes(self, space: dict[str, Any], name: str) -> None:
        """Which ones there are, and the values of those that the code names."""

        def check(key: str) -> None:
            self._check(snapshot.item(space, key, f"{name}.{key}"))

        self.checks.append(snapshot.keys(space, name))
        for key, value in list(space.items()):
            if key == "_abc_impl":
                continue
            if not (isinstance(key, str) and key.startswith("__") and key.endswith("__")):
                self._when_named(key, functools.partial(check, key))
            elif not isinstance(value, type) and (callable(value) or type(value) in _PARTS):
                check(key)  # Operators and calls use these with no name.
            elif type(value) in _ATOMS:
                self._when_named(key, functools.partial(check, key))

    def _visit_class(self, kind: type, name: str) -> None:
        if not self._is_new(kind, "class"):
            return
        if is_library(kind.__module__) and not issubclass(kind, Module):
            if kind not in _RECORDS:
                self._require_pure(kind.__module__, kind.__name__, name)
            return
        if is_native(kind):
            raise Unknowable(f"{name} is native code")
        self._add_attributes(gc.get_referents(vars(kind))[0], kind.__name__)
        for other in (*kind.__bases__, type(kind)):
            self._push(other, name)

    def _visit_instance(self, value: Any, name: str, is_named: bool) -> None:
        kind = type(value)
        native = native_base(kind)
        self._add_contents(value, native, name, is_named)
        if native is kind and kind is not types.SimpleNamespace:
            return
        if self._is_new(value, "instance"):
            self._push(kind, name)
            self.checks.append(snapshot.attribute(value, "__class__", f"the class of {name}"))
        # The methods of a library's class are not traced, and may read any attribute.
        is_read_whole = not (_is_record(value) or issubclass(kind, enum.Enum)) and any(
            is_library(base.__module__) and not is_native(base) and base.__dictoffset__ != 0
            for base in kind.__mro__
        )
        self._add_own_attributes(value, name, is_read_whole)

    def _add_own_attributes(self, value: Any, name: str, is_read_whole: bool) -> None:
        if not self._is_new(value, "attributes"):
            return
        for base in type(value).__mro__:
            for key, member in vars(base).items():
                if type(member) is types.MemberDescriptorType and not is_native(base):
                    self._check(snapshot.attribute(value, key, f"{name}.{key}"))
        own = snapshot.attribute(value, "__dict__", name)
        if own.expected is MISSING:
            return
        self.checks.append(own)
        if not (is_read_whole or _is_record(value)):
            return self._add_attributes(own.expected, name)
        self.checks.append(snapshot.entries(own.expected, name))
        for key, part in list(own.expected.items()):
            if is_read_whole and key in ("__annotations__", "__doc__"):
                continue
            self._push(part, f"{name}.{key}", is_read_whole)
            self._when_named(key, functools.partial(self._push, part, f"{name}.{key}"))

    def _add_contents(self, value: Any, native: type, name: str, is_named: bool) -> None:
        """What the part of an instance that is written in C holds."""
        parts: Iterable[Any] = ()
        if issubclass(native, tuple | frozenset):
            parts = native.__iter__(value)
        elif native is list:
            self.checks.append(snapshot.elements(value, name))
            parts = self.checks[-1].expected
        elif native in (dict, collections.OrderedDict, collections.defaultdict):
            self.checks.append(snapshot.entries(value, name))
            parts = *self.checks[-1].key, *self.checks[-1].expected
            if native is collections.OrderedDict:
                self.checks.append(snapshot.result(value, _ordered_keys, name))
            if native is collections.defaultdict:
                self._check(snapshot.attribute(value, "default_factory", name))
        elif native in (set, collections.deque):
            self.checks.append(snapshot.result(value, tuple, name))
            parts = self.checks[-1].expected
        elif native in (np.ndarray, bytearray, array.array):
            if type(value) is not native or np.asarray(value).dtype.hasobject:
                raise Unknowable(f"{name} is no plain array")
            if np.asarray(value).nbytes > _MOST_ARRAY_BYTES:
                raise Unknowable(f"{name} is a large array")
            read = _array_contents if native is np.ndarray else bytes
            self.checks.append(snapshot.result(value, read, name))
        elif native in _PARTS:
            parts = [getattr(value, part) for part in _PARTS[native]]
        elif native not in (object, types.SimpleNamespace) and not is_immutable(native):
            self._visit_native(value, name)
        for part in parts:
            self._push(part, f"an item of {name}", is_named)

    def _visit_native(self, value: Any, name: str) -> None:
        """Only the functions of the libraries are known, such as NumPy's and this package's."""
        kind = type(value)
        if kind.__name__ in ("attrgetter", "methodcaller"):
            return self._reflect()
        if kind.__name__ == "itemgetter":
            return None
        module = "numpy" if kind is np.ufunc else getattr(value, "__module__", None)
        if not callable(value) or not hasattr(value, "__name__") or not is_library(module):
            raise Unknowable(f"{name} is a {kind.__name__}, whose state is hidden")
        self._require_pure(module, value.__name__, name)
        self._push(getattr(value, "__self__", None), name)
