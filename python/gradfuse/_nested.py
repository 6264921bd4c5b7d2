"""Regions inside compiled functions, and trees around compilers of flat functions."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import _core
from ._backends import Backend, loaded
from ._closure import guards_of
from ._compile import compile, name_of
from ._marks import Function, packed, unpacking

_MOST_FLAT_FUNCTIONS = 1024


@dataclasses.dataclass(frozen=True)
class NestedCompileRegionOptions:
    """A region's backends. By default they are that of the function around it, and the same."""

    fw_compiler: Backend | None = None
    bw_compiler: Backend | None = None


def nested_compile_region(
    fn: Function | None = None,
    *,
    options: NestedCompileRegionOptions | None = None,
    max_reuse_entries: int = 8,
    reuse_hash_fn: Callable[..., int] | None = None,
) -> Function:
    """Under capture, `fn` is captured and compiled once for each signature, for all its calls.

    Pass its weights as arguments. Eagerly, it just runs. Without `fn`, this returns a decorator.

    max_reuse_entries: how many signatures are captured. Further ones become a part of their caller.
    reuse_hash_fn: takes the same arguments. Calls share a capture only if it gives the same number.
    """
    if fn is None:
        return functools.partial(
            nested_compile_region,
            options=options,
            max_reuse_entries=max_reuse_entries,
            reuse_hash_fn=reuse_hash_fn,
        )
    backends = options or NestedCompileRegionOptions()
    name = name_of("nested_compile_region", fn)
    region = _core._NestedRegion(
        loaded(backends.fw_compiler), loaded(backends.bw_compiler), max_reuse_entries, name
    )
    guards = guards_of(fn)

    def without_hash(*args: Any, reuse_hash_fn: int, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    @functools.wraps(fn, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if not _core._is_compiling():
            return fn(*args, **kwargs)
        if reuse_hash_fn is None:
            return region.core().call(fn, guards, args, kwargs)
        number = reuse_hash_fn(*args, **kwargs)
        return region.core().call(without_hash, guards, args, kwargs | {"reuse_hash_fn": number})

    return call


def compile_nested_output(
    f: Function,
    compile_fn: Callable[[Function, list[_core.Tensor]], Sequence[_core.Tensor]] | None = None,
) -> Function:
    """A function like `f`, of trees, that `compile_fn(flat_f, inputs)` runs as one of lists.

    `flat_f` takes the tensors as a list or one by one. It is one object for the same structure,
    static values, variables and phase, so `compile_fn` may cache by it. By default, this is
    `compile(f)`.
    """
    if compile_fn is None:
        return compile(f)
    name_of("compile_nested_output", f)
    nesting = _core._Nesting()
    known: dict[int, Function] = {}

    def run_flat(flat_f: Function, inputs: list[_core.Tensor], number: int) -> Any:
        def either_way(*given: Any) -> Any:
            return flat_f(given[0] if given and isinstance(given[0], list | tuple) else given)

        if len(known) >= _MOST_FLAT_FUNCTIONS:
            known.clear()
        return compile_fn(known.setdefault(number, either_way), inputs)

    @functools.wraps(f, updated=())
    def nested(*args: Any, **kwargs: Any) -> Any:
        return nesting.call(unpacking(f), run_flat, packed(args, kwargs))

    return nested
