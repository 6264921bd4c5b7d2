"""Keeps the derivative of a `torch.autograd.Function` from being silently replaced.

An export has only what such a function's `forward` computes. So its results are marked with an
operator, which gradfuse runs as the identity and refuses to differentiate.
"""

import contextlib
import functools
import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch.utils import _pytree as pytree

from .. import _core, compiler
from .._autodiff.custom import custom_jvp
from .._errors import AutodiffError

_library = torch.library.Library("gradfuse", "FRAGMENT")
_library.define("from_function(Tensor result, Tensor[] inputs, str name) -> Tensor")
_library.impl("from_function", lambda result, *_: result.clone(), "CompositeExplicitAutograd")


def _kinds_under(kind: Any) -> list[Any]:
    return [own for child in kind.__subclasses__() for own in (child, *_kinds_under(child))]


def _marking(kind: Any) -> Any:
    forward, thread = kind.forward, threading.get_ident()

    def is_real(value: Any) -> bool:
        return torch.is_tensor(value) and bool(value.is_floating_point())

    @functools.wraps(forward)
    def marked(*args: Any, **kwargs: Any) -> Any:
        results, inputs = forward(*args, **kwargs), list(filter(is_real, args))
        if threading.get_ident() != thread or not inputs:
            return results
        mark = torch.ops.gradfuse.from_function
        return pytree.tree_map(
            lambda y: mark(y, inputs, kind.__name__) if is_real(y) else y, results
        )

    return staticmethod(marked)


@contextlib.contextmanager
def marking_custom_functions() -> Iterator[None]:
    """On this thread alone. PyTorch's own functions, such as its checkpoints, need no mark."""
    with contextlib.ExitStack() as patches:
        for kind in _kinds_under(torch.autograd.Function):
            if "forward" in vars(kind) and kind.__module__.partition(".")[0] != "torch":
                patches.enter_context(mock.patch.object(kind, "forward", _marking(kind)))
        yield


def from_function(result: _core.Tensor, inputs: Sequence[_core.Tensor], name: str) -> Any:
    def refuse(_: _core.Tensor) -> _core.Tensor:
        raise AutodiffError(f"from_torch: torch.export has dropped the backward of {name}")

    def rule(primals: Any, tangents: Any) -> Any:
        # Only a derivative runs this. A program file can hold no call that raises.
        y = primals[0]
        refused = compiler.allow_in_graph(refuse, out_shapes=_core.zeros_like)
        factor = math.nan if compiler.is_exporting() else refused(y)
        return y, factor * sum(
            _core.sum(tangent).to(y.dtype) for tangent in tangents
        ) * _core.ones_like(y)

    marked = custom_jvp(lambda y, *_: y)
    marked.defjvp(rule)
    return marked(result, *inputs)
