import types

import numpy as np
import pytest
import torch
from cases import FLOATS, REFUSED, RUN_NAMES, RUNS, assert_close, gradfuse_inputs

import gradfuse as gf

PYTORCH = types.SimpleNamespace(**(vars(torch) | vars(torch.nn.functional)))


def assert_matches(actual, expected, precision=None):
    dtype = str(expected.dtype).removeprefix("torch.")
    assert_close(actual, dtype, expected.shape, expected.detach().double().numpy(), precision)


def pytorch_inputs(case, dtype):
    return case.tensors(dtype, torch.from_numpy, lambda x, name: x.to(getattr(torch, name)))


@pytest.mark.parametrize(("case", "dtype"), RUNS, ids=RUN_NAMES)
def test_values_and_dtypes(case, dtype):
    expected = case.call(PYTORCH, *pytorch_inputs(case, dtype))
    assert_matches(case.call(gf, *gradfuse_inputs(case, dtype)), expected)


def is_differentiable(case, dtype):
    if dtype not in FLOATS or case.special:
        return False
    inputs = [x.requires_grad_(x.is_floating_point()) for x in pytorch_inputs(case, dtype)]
    return case.call(PYTORCH, *inputs).requires_grad


DIFFERENTIABLE = [run for run in RUNS if is_differentiable(*run)]


@pytest.mark.parametrize(
    ("case", "dtype"), DIFFERENTIABLE, ids=[f"{case.name}-{d}" for case, d in DIFFERENTIABLE]
)
def test_gradients(case, dtype):
    theirs = [x.requires_grad_(x.is_floating_point()) for x in pytorch_inputs(case, dtype)]
    result = case.call(PYTORCH, *theirs)
    weights = np.asarray(np.random.default_rng(1).integers(1, 5, result.shape) / 4)
    sources = [x for x in theirs if x.requires_grad]
    expected = torch.autograd.grad(result, sources, torch.from_numpy(weights).to(result.dtype))

    def run(*inputs):
        return case.call(gf, *inputs)

    for way in (run, gf.compile(run)):
        ours = gradfuse_inputs(case, dtype)
        with gf.GradientTape() as tape:
            tape.watch(ours)
            result = way(*ours)
        sources = [x for x in ours if x.dtype.is_floating_point]
        found = tape.gradient(result, sources, seed=gf.tensor(weights, dtype=result.dtype))
        for actual, wanted in zip(found, expected, strict=True):
            assert_matches(actual, wanted, dtype)


@pytest.mark.parametrize(("call", "shapes", "message"), REFUSED)
def test_pytorch_refuses_the_same(call, shapes, message):
    with pytest.raises((RuntimeError, IndexError, ValueError, TypeError)):
        call(PYTORCH, *map(torch.ones, shapes))
