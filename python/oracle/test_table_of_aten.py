"""PyTorch's own samples for all its operations, through the backend's graphs and table.

A sample may fall back to PyTorch. None may raise, or give another value or gradient.
"""

import os
import warnings

import pytest
import torch
from torch._functorch.aot_autograd import aot_function
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree

from gradfuse._torch import aten, backend
from gradfuse._torch.translation import keys_of

# One operation in this many is tried, and two samples of each.
SHARE = int(os.environ.get("ATEN_SHARE", "6"))
# Their results are random, or are not initialised.
BY_SHAPE = ("rand", "dropout", "empty", "normal", "bernoulli", "uniform", "multinomial", "rrelu")
BY_SHAPE += ("cauchy", "exponential", "geometric", "lowrank", "fractional", "attention")


def differentiated(function, inputs):
    inputs = [x.detach().requires_grad_(x.requires_grad) for x in inputs]
    results = [y for y in _pytree.tree_leaves(function(*inputs)) if torch.is_tensor(y)]
    flowing = [y for y in results if y.requires_grad]
    if not flowing:
        return results
    weights = [torch.arange(y.numel()).cos().reshape(y.shape).to(y.dtype) for y in flowing]
    sources = [x for x in inputs if x.requires_grad]
    return [*results, *torch.autograd.grad(flowing, sources, weights, materialize_grads=True)]


def compare(entry, sample):
    leaves, structure = _pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
    inputs = [x for x in leaves if torch.is_tensor(x)]

    def function(*tensors):
        given = iter(tensors)
        own = [next(given) if torch.is_tensor(x) else x for x in leaves]
        args, kwargs = _pytree.tree_unflatten(own, structure)
        return entry(*args, **kwargs)

    def through(compiler):
        return aot_function(function, compiler, decompositions=backend._decompositions())

    def in_pytorch(module, _):
        return module

    try:
        wanted = differentiated(through(in_pytorch), inputs)
    except Exception:
        return  # PyTorch cannot make graphs of it.
    compiler = lambda *given: backend._Graph(*given, mode=None, fallback_random=False)  # noqa: E731
    found = differentiated(through(compiler), inputs)
    if any(word in entry.name for word in BY_SHAPE):
        found, wanted = ([(y.shape, y.dtype) for y in each] for each in (found, wanted))
        assert found == wanted
    else:
        torch.testing.assert_close(found, wanted, rtol=1e-5, atol=1e-6, equal_nan=True)


@pytest.mark.parametrize("part", range(2))
def test_samples(part):
    differences = []
    for entry in op_db[part :: 2 * SHARE]:
        supported = entry.supported_dtypes("cpu")
        dtype = next((t for t in (torch.float64, torch.int64) if t in supported), None)
        if dtype is None or "sparse" in entry.full_name:
            continue
        torch.manual_seed(0)
        differentiates = entry.supports_autograd and dtype == torch.float64
        with warnings.catch_warnings(action="ignore"):
            samples = [*entry.sample_inputs("cpu", dtype, requires_grad=differentiates)]
            for sample in samples[len(samples) // 3 :: len(samples) // 2 or 1][:2]:
                try:
                    compare(entry, sample)
                except Exception as error:
                    differences.append(f"{entry.full_name}: {' '.join(repr(error).split())[:250]}")
    assert not differences, "\n".join(differences)


def test_core_aten_is_covered():
    names = {
        name.removeprefix("aten::")
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("aten::")
    }
    operators = [
        getattr(
            getattr(torch.ops.aten, name.partition(".")[0]), name.partition(".")[2] or "default"
        )
        for name in names
    ]
    core = {op for op in operators if torch.Tag.core in op.tags and not op._schema.is_mutable}
    left = {
        op
        for op in core - backend._decompositions().keys()
        if not set(keys_of(op)) & aten.TABLE.keys()
    }
    # The translation serves those about memory by itself.
    assert {op.overloadpacket.__name__ for op in left} == {"as_strided", "sym_storage_offset"}
