import types

import numpy as np
import pytest
import torch
from cases import RUNS, names
from cases.base import FLOATS, assert_close, gradfuse_inputs, leaves
from cases.refused import REFUSED

import gradfuse as gf

PYTORCH = types.SimpleNamespace(**(vars(torch) | vars(torch.nn.functional)))

# The vendors' convolutions and the fused attention round in their own ways, and lack derivatives.
torch.backends.mkldnn.enabled = False
torch.backends.cuda.enable_flash_sdp(False)


def assert_all_match(actual, expected, precision=None):
    for found, wanted in zip(leaves(actual), leaves(expected), strict=True):
        dtype = str(wanted.dtype).removeprefix("torch.")
        assert_close(found, dtype, wanted.shape, wanted.detach().double().numpy(), precision)


def pytorch_inputs(case, dtype):
    return case.tensors(dtype, torch.from_numpy, lambda x, name: x.to(getattr(torch, name)))


def watched_inputs(case, dtype):
    return [x.requires_grad_(x.is_floating_point()) for x in pytorch_inputs(case, dtype)]


@pytest.mark.parametrize(("case", "dtype"), RUNS, ids=names(RUNS))
def test_values_and_dtypes(case, dtype):
    expected = case.call(PYTORCH, *pytorch_inputs(case, dtype))
    assert_all_match(case.call(gf, *gradfuse_inputs(case, dtype)), expected)


def is_differentiable(case, dtype):
    if dtype not in FLOATS or case.special or not case.gradient:
        return False
    return any(y.requires_grad for y in leaves(case.call(PYTORCH, *watched_inputs(case, dtype))))


DIFFERENTIABLE = [run for run in RUNS if is_differentiable(*run)]


def weighted_sum(xp, results):
    """Unequal weights, so that a gradient in the wrong place shows."""
    rng = np.random.default_rng(1)
    terms = [
        (y * xp.tensor(np.asarray(rng.integers(1, 5, y.shape) / 4)).to(y.dtype)).sum()
        for y in leaves(results)
        if y.dtype.is_floating_point
    ]
    return sum(terms[1:], terms[0])


def pytorch_gradients(target, inputs):
    sources = [x for x in inputs if x.requires_grad]
    return torch.autograd.grad(target, sources, materialize_grads=True, create_graph=True)


def gradfuse_gradients(function):
    def gradients(*inputs):
        sources = [i for i, x in enumerate(inputs) if x.dtype.is_floating_point]
        return gf.grad(lambda *x: weighted_sum(gf, function(*x)), tuple(sources))(*inputs)

    return gradients


@pytest.mark.parametrize(("case", "dtype"), DIFFERENTIABLE, ids=names(DIFFERENTIABLE))
def test_gradients(case, dtype):
    theirs = watched_inputs(case, dtype)
    expected = pytorch_gradients(weighted_sum(torch, case.call(PYTORCH, *theirs)), theirs)

    def run(*inputs):
        return case.call(gf, *inputs)

    for way in (run, gf.compile(run, dynamic=dtype == "float64")):
        assert_all_match(gradfuse_gradients(way)(*gradfuse_inputs(case, dtype)), expected, dtype)


TWICE = [(case, "float64") for case, dtype in DIFFERENTIABLE if dtype in ("float32", "float64")]
TWICE = list({id(run[0]): run for run in TWICE}.values())


@pytest.mark.parametrize(("case", "dtype"), TWICE, ids=names(TWICE))
def test_second_derivatives(case, dtype):
    def curved(xp, *inputs):
        # At a kink, either side's second derivative would do.
        inputs = [x + 2**-6 if x.dtype.is_floating_point else x for x in inputs]
        return [xp.sin(y) for y in leaves(case.call(xp, *inputs)) if y.dtype.is_floating_point]

    theirs = watched_inputs(case, dtype)
    first = pytorch_gradients(weighted_sum(torch, curved(PYTORCH, *theirs)), theirs)
    # PyTorch refuses to differentiate a gradient that is constant.
    anchor = sum(x.sum() * 0 for x in theirs if x.requires_grad)
    expected = pytorch_gradients(weighted_sum(torch, first) + anchor, theirs)
    second = gradfuse_gradients(gradfuse_gradients(lambda *inputs: curved(gf, *inputs)))
    for found, wanted in zip(second(*gradfuse_inputs(case, dtype)), expected, strict=True):
        # At a pole, which of NaN and the infinities comes out depends on the order of the terms.
        wanted = wanted.detach().numpy()
        finite = np.isfinite(wanted)
        tolerance = 1e-9 if wanted.dtype == np.float64 else 1e-5
        np.testing.assert_allclose(found.numpy()[finite], wanted[finite], tolerance, tolerance)


@pytest.mark.parametrize(("call", "shapes", "message"), REFUSED)
def test_pytorch_refuses_the_same(call, shapes, message):
    with pytest.raises((RuntimeError, IndexError, ValueError, TypeError)):
        call(PYTORCH, *map(torch.ones, shapes))


SINGLES = [run for run in DIFFERENTIABLE if run[1] in ("float32", "float64")]


@pytest.mark.parametrize(("case", "dtype"), SINGLES, ids=names(SINGLES))
def test_backward_of(case, dtype):
    """A backward pass of our own, over each operation of the case in reverse."""
    theirs = watched_inputs(case, dtype)
    expected = pytorch_gradients(weighted_sum(torch, case.call(PYTORCH, *theirs)), theirs)
    inputs = gradfuse_inputs(case, dtype)
    with gf.ExecutionContext.tape() as context:
        # Each source is the result of a trace, which gives it a reference.
        inputs = [x * 1 if x.dtype.is_floating_point else x for x in inputs]
        made = len(context.current_tape().operations())
        weighted_sum(gf, case.call(gf, *inputs))
        traces = context.current_tape().operations()
    gradients = {traces[-1].output_refs[0]: gf.ones_like(traces[-1].outputs[0])}
    for trace in reversed(traces[made:]):
        upstream = [gradients.get(ref) for ref in trace.output_refs]
        found = gf.backward_of(trace.name, upstream, trace.outputs, trace.inputs, trace.attributes)
        for ref, gradient in zip(trace.input_refs, found, strict=True):
            if gradient is not None:
                gradients[ref] = gradients[ref] + gradient if ref in gradients else gradient
    found = [gradients.get(t.output_refs[0], gf.zeros_like(t.outputs[0])) for t in traces[:made]]
    assert_all_match(found, expected, dtype)
