"""Keeps the derivative of a `torch.autograd.Function` from being silently replaced.

An export has only what such a function's `forward` computes. So its results are marked with an
operator, which gradfuse runs as the identity and refuses to differentiate.
"""

import contextlib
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


@contextlib.contextmanager
def marking_custom_functions() -> Iterator[None]:
    """On this thread alone."""
    base: Any = torch.autograd.function._SingleLevelFunction
    thread = threading.get_ident()

    def apply(kind: Any, *args: Any, **kwargs: Any) -> Any:
        results = super(base, kind).apply(*args, **kwargs)
        inputs = [x for x in args if torch.is_tensor(x) and x.is_floating_point()]
        if threading.get_ident() != thread or not inputs:
            return results
        mark = torch.ops.gradfuse.from_function
        return pytree.tree_map_only(
            lambda y: torch.is_tensor(y) and y.is_floating_point(),
            lambda y: mark(y, inputs, kind.__name__),
            results,
        )

    # Every function's `apply` ends in this class's, also if it was looked up earlier.
    with mock.patch.object(base, "apply", classmethod(apply)):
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
