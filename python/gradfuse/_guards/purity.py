"""What is known of the standard library, NumPy and this package, whose code is not traced."""

import re
import sys
import types
from typing import Any

import numpy as np

from .. import _core

# The functions of these modules depend on their arguments alone, but for the names below.
_PURE_MODULES = frozenset(
    """abc bisect builtins cmath collections collections_abc contextlib copy copyreg dataclasses
    enum fractions functools gradfuse heapq inspect itertools json keyword math numbers numpy
    operator re reprlib statistics string struct textwrap types typing""".split()  # noqa: SIM905
)
_IMPURE_NAMES = frozenset(
    """breakpoint current_context currentframe datetime64 eval exec from_blob fromfile fromregex
    genfromtxt get_num_threads getenv globals help import input memmap open print
    set_num_threads""".split()  # noqa: SIM905
)
_IMPURE_PREFIXES = ("load", "save", "register", "unregister", "set_default")
# Methods of objects that are otherwise plain values.
IMPURE_METHODS = frozenset({"dump", "initial_seed", "memory_info", "samples", "tofile"})

# These reach attributes whose names need not appear in the code.
REFLECTIVE_NAMES = frozenset(
    """__dict__ __getattribute__ asdict astuple attrgetter deepcopy delattr dir format format_map
    getattr getattr_static getmembers hasattr methodcaller setattr vars""".split()  # noqa: SIM905
)

_IMMUTABLE_TYPES = (
    *(int, float, complex, str, bytes, range, re.Pattern),
    *(np.number, np.bool_, np.dtype, np.finfo, np.iinfo),
    *(types.NoneType, types.EllipsisType, types.NotImplementedType, types.CodeType),
    *(types.GenericAlias, types.UnionType, types.GetSetDescriptorType, types.MemberDescriptorType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
)
# What changes in these lies in variables and generators, which a graph reads in each call.
_OWN_VALUES = frozenset(
    """Tensor Variable Generator SGD Adam AdamW LBFGS Schedule PhaseScope Backend CaptureCache
    SymbolicReal SymbolicSize Communicator ConstantResults Nesting NestedRegion
    Program Structure RMSprop Adagrad DefaultDTypeScope finfo iinfo SparseCore""".split()  # noqa: SIM905
)


def _top(module: object) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def is_library(module: object) -> bool:
    """Whether a module of this name is one of those that are not traced."""
    return _top(module) in sys.stdlib_module_names or _top(module) in ("gradfuse", "numpy")


def is_pure_module(module: object) -> bool:
    return _top(module).lstrip("_") in _PURE_MODULES and not str(module).startswith("numpy.random")


def is_pure(module: object, name: str) -> bool:
    """Whether a function or a class of a library has no effects, and reads no changing state."""
    name = name.strip("_")
    return (
        is_pure_module(module)
        and name not in _IMPURE_NAMES
        and not name.startswith(_IMPURE_PREFIXES)
    )


def is_immutable(kind: type) -> bool:
    """Whether what a class of a library stores in its instances never changes."""
    if kind.__module__ == _core.__name__:
        return kind.__name__.lstrip("_") in _OWN_VALUES
    return issubclass(kind, _IMMUTABLE_TYPES) or kind.__name__ == "_tuplegetter"


def is_native(kind: type) -> bool:
    """Whether a class is written in C, so that its instances may hold what Python cannot see."""
    heap_type = 1 << 9
    native = (types.WrapperDescriptorType, types.MethodDescriptorType, types.BuiltinFunctionType)
    return not kind.__flags__ & heap_type or any(
        isinstance(member, native) and _owner(member) is kind for member in vars(kind).values()
    )


def _owner(member: Any) -> Any:
    return getattr(member, "__objclass__", None) or getattr(member, "__self__", None)


def native_base(kind: type) -> type:
    """The first class written in C that it derives from, which may be itself."""
    return next(base for base in kind.__mro__ if is_native(base))


def is_plain(kind: type) -> bool:
    """Whether the instances of a class are no more than their attributes."""
    native = native_base(kind)
    return native is types.SimpleNamespace or (native is object and kind is not object)
