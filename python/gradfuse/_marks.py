"""Marks. Each wraps a function and returns one, which eagerly just runs it."""

import contextlib
import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any

from . import _core, tree
from ._compile import name_of
from ._errors import DTypeError, GraphCaptureError
from ._guards.closure import as_it_is_now
from ._guards.postponed import check_calls, note_call
from ._guards.read_tracker import untraced
from ._wrapper import Substituted, wrap

Function = Callable[..., Any]
Packed = dict[int | str, Any]

# These follow the order of `Opacity` in C++.
_TENSORS, _TREES, _EFFECTS = range(3)


def packed(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Packed:
    """One tree, whose paths name each argument by its position or its keyword."""
    return dict([*enumerate(args), *kwargs.items()])


def unpacking(fn: Function) -> Callable[[Packed], Any]:
    def call(given: Packed) -> Any:
        args = [value for key, value in given.items() if isinstance(key, int)]
        return fn(*args, **{key: value for key, value in given.items() if isinstance(key, str)})

    return call


def _split(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Packed, Packed]:
    """The arguments, with None for those that are no trees, such as a `self`, and those others."""
    trees, others = packed(args, kwargs), {}
    for key, value in trees.items():
        try:
            tree.flatten(value)
        except DTypeError:
            trees[key], others[key] = None, value
    return trees, others


def _opaque(
    opacity: int, name: str, fn: Function, out_shapes: Function | None, recursive: bool = False
) -> Function:
    scope = _core._disable_capture if recursive else contextlib.nullcontext
    # The locals of a body that is being captured have other values by the time its graph runs.
    is_local = _core._is_compiling()

    def opaque(fn: Function, /, *args: Any, **kwargs: Any) -> Any:
        if not _core._is_compiling():
            with scope():
                return _core._run_opaque_eagerly(opacity, name, lambda: fn(*args, **kwargs))
        trees, others = _split(args, kwargs)
        fn = as_it_is_now(fn) if is_local else fn
        call = unpacking(fn)
        # One with no out_shapes runs at once, after those that have been waiting.
        if out_shapes:
            note_call(name, fn)
        else:
            check_calls()

        def run(given: Packed) -> Any:
            before = tree.flatten(given)[1]
            with scope(), untraced():
                result = call(given | others)
            if tree.flatten(given)[1] != before:
                raise GraphCaptureError(
                    f"{name} gets copies of its arguments, but changed one. Close over it instead"
                )
            return result

        shapes = out_shapes and (lambda given: unpacking(out_shapes)(given | others))
        return _core._call_opaque(opacity, name, run, shapes, trees)

    return wrap(fn, opaque)


def allow_in_graph(fn: Function | None = None, *, out_shapes: Function | None = None) -> Function:
    """Under capture, `fn` is one node that runs on real tensors in every call.

    It must be pure, and take and return only tensors. Gradients flow through it, by running it
    again. Without `fn`, this and the other opaque marks return a decorator.

    out_shapes: takes the same arguments, as tracers, and returns a tree with the results' shapes
        and dtypes. Without it, those come from a first run, which fixes the arguments' sizes and
        cannot be in a loop or a branch.
    """
    if fn is None:
        return functools.partial(allow_in_graph, out_shapes=out_shapes)
    return _opaque(_TENSORS, name_of("allow_in_graph", fn), fn, out_shapes)


def nonstrict_trace(fn: Function | None = None, *, out_shapes: Function | None = None) -> Function:
    """As `allow_in_graph`, for a function that takes and returns any trees."""
    if fn is None:
        return functools.partial(nonstrict_trace, out_shapes=out_shapes)
    return _opaque(_TREES, name_of("nonstrict_trace", fn), fn, out_shapes)


def disable(
    fn: Function | None = None,
    recursive: bool = True,
    *,
    reason: str | None = None,
    out_shapes: Function | None = None,
) -> Function:
    """As `nonstrict_trace`, for a function with effects. It has no derivative.

    It runs once a call, in order, also if its result is not used.

    recursive: whether compiled functions inside it run uncompiled.
    reason: for messages and `explain`.
    """
    if fn is None:
        return functools.partial(disable, recursive=recursive, reason=reason, out_shapes=out_shapes)
    name = name_of("disable", fn) + (f" ({reason})" if reason else "")
    return _opaque(_EFFECTS, name, fn, out_shapes, recursive)


def disallow_in_graph(fn: Function) -> Function:
    """Under capture, calling it raises `GraphCaptureError`."""
    name = name_of("disallow_in_graph", fn)

    def run(fn: Function, /, *args: Any, **kwargs: Any) -> Any:
        if _core._is_compiling():
            _core._raise_disallowed(name)
        return fn(*args, **kwargs)

    return wrap(fn, run, "disallow_in_graph")


def unused(fn: Function) -> Function:
    """Under capture, `fn` is skipped. It must return nothing."""
    name = name_of("unused", fn)

    def run(fn: Function, /, *args: Any, **kwargs: Any) -> None:
        if not _core._is_compiling() and (result := fn(*args, **kwargs)) is not None:
            raise TypeError(
                f"unused: {name} must return nothing, but returned a {type(result).__name__}"
            )

    return wrap(fn, run, "unused")


class _Ticket:
    """An object with nothing but its identity."""


def assume_constant_result(fn: Function) -> Function:
    """Under capture, `fn` runs once for each set of arguments, which must not be tracers.

    Its result is a constant of every capture until `reset`.
    """
    results = _core._ConstantResults(name_of("assume_constant_result", fn))
    # The collector cannot see what `results` holds, so it holds only tickets for these entries.
    entries: weakref.WeakKeyDictionary[_Ticket, tuple[Any, ...]] = weakref.WeakKeyDictionary()

    def constant(fn: Function, /, *args: Any, **kwargs: Any) -> Any:
        if not _core._is_compiling():
            return fn(*args, **kwargs)
        trees, others = _split(args, kwargs)
        # A wrapper that was rebuilt from a tree shares the results, but has another `fn`.
        others[-1] = fn
        key = trees | {name: f"object {id(value)}" for name, value in others.items()}

        def make() -> _Ticket:
            ticket = _Ticket()
            # The entry keeps the objects that its key names by their ids, so those stay theirs.
            with untraced():
                entries[ticket] = fn(*args, **kwargs), others, tree.flatten(key)[1]
            return ticket

        return entries[results.find_or_make(make, key)][0]

    return wrap(fn, constant)


def _parameters(fn: Function) -> list[tuple[Any, ...]] | None:
    """What a caller can tell of its signature, or None if it has none to inspect."""
    try:
        parameters = inspect.signature(fn).parameters.values()
    except ValueError:
        return None
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return [(p.kind, p.name if p.kind in named else "", repr(p.default)) for p in parameters]


def substitute_in_graph(original: Function, replacement: Function | None = None) -> Function:
    """A function that runs `original` eagerly, and `replacement` under capture.

    Their signatures must agree. Without `replacement`, this returns a decorator for one.
    """
    if replacement is None:
        return functools.partial(substitute_in_graph, original)
    names = [name_of("substitute_in_graph", fn) for fn in (original, replacement)]
    first, second = _parameters(original), _parameters(replacement)
    if first is not None and second is not None and first != second:
        raise TypeError(
            f"substitute_in_graph: {names[1]} must have the signature of {names[0]}, "
            f"{inspect.signature(original)}, but has {inspect.signature(replacement)}"
        )
    return Substituted(original, replacement)
