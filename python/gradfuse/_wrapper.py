"""What transforms and marks return: a callable that is a tree, like the module that it wraps."""

import copy
import functools
import types
from collections.abc import Callable
from typing import Any

from . import _core
from ._modules.module import Modal, Module

Function = Callable[..., Any]
# It takes what to wrap, and the other parts by their names.
Rebuild = Callable[[Any, dict[Any, Any]], Any]


class Wrapper(Modal):
    """The base of all wrappers. It has the leaves and the paths of `_fn`."""

    _fn: Function

    def _wrap(self, fn: Function) -> None:
        """Sets all that depends on the wrapped callable."""
        functools.update_wrapper(self, fn, updated=())
        self._fn = fn

    def _recipe(self) -> tuple[Rebuild, Any]:
        """What makes such a wrapper around another callable, and its settings.

        Trees with two wrappers have the same structure if their settings are equal. Neither of the
        two may refer to `_fn`, or each cache of structures would keep the weights alive.
        """
        raise NotImplementedError

    def _other_parts(self) -> dict[Any, Any]:
        """Any callables beside `_fn`, under their names in the tree."""
        return {}

    def _copier(self, *shared: str) -> Rebuild:
        """A way to rebuild it, for a wrapper that has only the `shared` attributes of its own."""
        kind, state = type(self), {name: getattr(self, name) for name in shared}

        def rebuild(fn: Function, _: dict[Any, Any]) -> Wrapper:
            made = object.__new__(kind)
            vars(made).update(state)
            made._wrap(fn)
            return made

        return rebuild

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _module_for(self, name: str) -> Module | None:
        """Of a module, its public attributes are the module's."""
        inside = None if name.startswith("_") else unwrapped(self)
        return inside if isinstance(inside, Module) else None

    def __getattr__(self, name: str) -> Any:
        module = self._module_for(name)
        return object.__getattribute__(self, name) if module is None else getattr(module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        module = self._module_for(name)
        if module is None:
            object.__setattr__(self, name, value)
        else:
            setattr(module, name, value)

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function is pickled and copied by its name, as a plain one is."""
        is_bound = isinstance(unwrapped(self), types.MethodType)
        name: str | None = None if is_bound else getattr(self, "__qualname__", None)
        return name or super().__reduce__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if isinstance(unwrapped(self), types.FunctionType):
            return self
        rebuild, _ = self._recipe()
        return rebuild(copy.deepcopy(self._fn, memo), copy.deepcopy(self._other_parts(), memo))

    def __repr__(self) -> str:
        return f"wrapped {self._fn!r}"


class _Ruled(Wrapper):
    def __init__(self, fn: Function, rule: Function, settings: Any) -> None:
        self._wrap(fn)
        self._rule, self._settings = rule, settings

    def _recipe(self) -> tuple[Rebuild, Any]:
        return self._copier("_rule", "_settings"), self._settings

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._rule(self._fn, *args, **kwargs)


def wrap(fn: Function, rule: Function, settings: Any = None) -> Wrapper:
    """A wrapper whose call is `rule(fn, *args, **kwargs)`. The rule must use that `fn` alone.

    settings: all in the rule that can change a result. With None, it is like only its copies.
    """
    return _Ruled(fn, rule, rule if settings is None else settings)


class Substituted(Wrapper):
    """What `substitute_in_graph` returns."""

    def __init__(self, original: Function, replacement: Function) -> None:
        self._wrap(original)
        # Guards follow this to the function that is captured.
        self.__wrapped__ = replacement

    def _recipe(self) -> tuple[Rebuild, Any]:
        return lambda fn, parts: Substituted(fn, parts["replacement"]), "substitute_in_graph"

    def _other_parts(self) -> dict[Any, Any]:
        return {"replacement": self.__wrapped__}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return (self.__wrapped__ if _core._is_compiling() else self._fn)(*args, **kwargs)


def unwrapped(value: Any) -> Any:
    """What is inside any number of wrappers."""
    while isinstance(value, Wrapper):
        value = value._fn
    return value
