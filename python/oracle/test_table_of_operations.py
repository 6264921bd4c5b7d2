"""PyTorch's own samples for each of its operations that gradfuse has, real and complex.

A sample may be refused with an error, but few are, and none may give another value or gradient
unless docs/pytorch.md says why.
"""

import warnings
from functools import reduce

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree

import gradfuse as gf

SAMPLES_OF_EACH = 5
# Only the shapes and dtypes of these compare: they are random, or their order is a convention.
BY_SHAPE = {"linalg.eig", "linalg.eigvals", "multinomial", "bernoulli", "normal"}
BY_SHAPE |= {f"rand{kind}{like}" for kind in ("", "n", "int") for like in ("", "_like")}
BY_SHAPE |= {"nn.functional.dropout", "nn.functional.dropout2d"}
# The vectors of these are fixed only up to a phase.
MAGNITUDES = {
    "linalg.eigh": lambda y: y[0],
    "linalg.svd": lambda y: y[1],
    "linalg.qr": lambda y: y[1].abs(),
}
OTHER_GRADIENTS = {"cholesky_solve"}
# These agree for real samples only.
OTHER_WHEN_COMPLEX = {"istft", "linalg.cholesky", "linalg.cholesky_ex"}
# The table calls these through a wrapper with other arguments.
WRAPPED = {"where", "einsum", "nn.functional.embedding", "exponential", "linalg.lstsq"}


def counterpart(entry):
    for name in (entry.name, *(alias.name for alias in entry.aliases)):
        path = name.removeprefix("nn.functional.").split(".")
        if callable(found := reduce(lambda x, part: getattr(x, part, None), path, gf)):
            return found
    return None


ENTRIES = [e for e in op_db if e.name[0] != "_" and e.name not in WRAPPED and counterpart(e)]


def ours(x):
    if isinstance(x, torch.dtype):
        return getattr(gf, "bool_" if x == torch.bool else str(x).split(".")[1])
    return gf.from_dlpack(x.detach().resolve_conj().resolve_neg()) if torch.is_tensor(x) else x


def assert_same(found, wanted, by_shape=False):
    for a, b in zip(_pytree.tree_leaves(found), _pytree.tree_leaves(wanted), strict=True):
        if not torch.is_tensor(b):
            assert a == b
            continue
        a, b = torch.from_dlpack(a), b.detach()
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        tolerance = 1e-7 if b.dtype in (torch.float64, torch.complex128) else 1e-4
        if not by_shape:
            torch.testing.assert_close(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)


def compare(entry, sample):
    """Gives whether gradfuse took the sample."""
    options = {k: v for k, v in sample.kwargs.items() if k not in ("device", "requires_grad")}
    leaves, structure = _pytree.tree_flatten(((sample.input, *sample.args), options))
    watched = [i for i, x in enumerate(leaves) if torch.is_tensor(x) and x.requires_grad]
    leaves = [
        x.detach().clone().requires_grad_() if i in watched else x for i, x in enumerate(leaves)
    ]
    kept = MAGNITUDES.get(entry.name, lambda y: y)

    def call(function, values, **more):
        args, kwargs = _pytree.tree_unflatten(values, structure)
        return _pytree.tree_leaves(kept(function(*args, **kwargs, **more)))

    def run(*tensors):
        given = dict(zip(watched, tensors, strict=True))
        return call(counterpart(entry), [given.get(i, ours(x)) for i, x in enumerate(leaves)])

    inputs = [ours(leaves[i]) for i in watched]
    try:
        found = run(*inputs)
    except (gf.Error, TypeError):
        return False
    wanted = call(entry, leaves)
    by_shape = entry.name in BY_SHAPE or options.get("dropout_p", 0) > 0
    assert_same(found, wanted, by_shape)
    flowing = [i for i, y in enumerate(wanted) if getattr(y, "requires_grad", False)]
    if by_shape or not flowing or entry.name in OTHER_GRADIENTS:
        return True
    weights = [torch.randn_like(wanted[i]) for i in flowing]
    sources = [leaves[i] for i in watched]
    gradients = torch.autograd.grad(
        [wanted[i] for i in flowing], sources, weights, materialize_grads=True
    )
    pull_back = gf.vjp(lambda *x: [y for i, y in enumerate(run(*x)) if i in flowing], *inputs)[1]
    assert_same(pull_back([*map(ours, weights)]), gradients)
    return True


@pytest.mark.parametrize("part", range(4))
@pytest.mark.parametrize(
    ("dtype", "least_share"), [(torch.float64, 0.95), (torch.complex128, 0.85)]
)
def test_samples(dtype, least_share, part):
    taken, differences = [], []
    for entry in ENTRIES[part::4]:
        if dtype not in entry.supported_dtypes("cpu"):
            continue
        if dtype.is_complex and entry.name in OTHER_WHEN_COMPLEX:
            continue
        torch.manual_seed(0)
        differentiates = entry.supports_autograd and dtype in entry.supported_backward_dtypes("cpu")
        with warnings.catch_warnings(action="ignore"):
            samples = [*entry.sample_inputs("cpu", dtype, requires_grad=differentiates)]
            for sample in samples[:: -(-len(samples) // SAMPLES_OF_EACH) or 1]:
                try:
                    taken.append(compare(entry, sample))
                except AssertionError as error:
                    differences.append(f"{entry.full_name}: {error}")
    assert not differences, "\n".join(differences)
    assert sum(taken) >= least_share * len(taken)
