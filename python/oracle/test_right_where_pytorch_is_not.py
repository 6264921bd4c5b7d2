"""The table of that name in docs/pytorch.md."""

import types

import numpy as np
import pytest
import torch

import gradfuse as gf

INF, NAN = np.inf, np.nan


def clipped_by_pytorch(gradient, limit):
    weight = torch.zeros_like(gradient)
    weight.grad = gradient
    torch.nn.utils.clip_grad_norm_(weight, limit)
    return weight.grad


def after_adamw(on):
    if on is gf:
        weight = gf.Variable(gf.ones((), dtype=gf.bfloat16))
        optimiser = gf.optim.AdamW([weight], 1e-4)
        for _ in range(200):
            optimiser.step([gf.ones_like(weight)])
        return weight
    weight = torch.ones((), dtype=torch.bfloat16)
    weight.grad = torch.ones_like(weight)
    optimiser = torch.optim.AdamW([weight], 1e-4)
    for _ in range(200):
        optimiser.step()
    return weight


def functions(on):
    if on is gf:
        return types.SimpleNamespace(**vars(gf) | {"clip": gf.optim.clip_grad_norm})
    return types.SimpleNamespace(
        **vars(torch.nn.functional) | {"grad": torch.func.grad}, clip=clipped_by_pytorch
    )


CASES = [
    (lambda on, t, f: on.linalg.vector_norm(t([3e20, 4e20])), 5e20),
    (lambda on, t, f: on.linalg.vector_norm(t([3e-25, 4e-25])), 5e-25),
    (lambda on, t, f: on.mean(t([3e38, 3e38])), 3e38),
    (lambda on, t, f: on.std(t([1e200, 3e200], dtype=on.float64), correction=0), 1e200),
    (lambda on, t, f: f.layer_norm(t([-1e20, 1e20]), (2,)), [-1, 1]),
    (lambda on, t, f: f.rms_norm(t([-1e20, 1e20]), (2,)), [-1, 1]),
    (lambda on, t, f: f.mse_loss(t([2e19, 0, 0, 0]), on.zeros(4)), 1e38),
    (lambda on, t, f: f.grad(on.atan2)(t(1e-25), t(1e-25)), 5e24),
    (lambda on, t, f: f.clip(t([3e20, 4e20]), 1), [0.6, 0.8]),
    (lambda on, t, f: f.grad(lambda x: on.logsumexp(x, 0))(t([-INF, -INF])), 0),
    (lambda on, t, f: f.grad(f.cross_entropy)(t([[NAN, NAN], [0, 1]]), t([-100, 0]))[0], 0),
    (lambda on, t, f: f.cross_entropy(t([-INF, 0]), t([0.0, 1])), 0),
    (lambda on, t, f: f.binary_cross_entropy_with_logits(t(INF), t(1.0)), 0),
    (lambda on, t, f: f.mse_loss(t([0.0, 2]), t([NAN, 0]), weight=t([0.0, 1])), 4),
    (lambda on, t, f: t([0, 100], dtype=on.uint8) > t(-5), 1),
    (lambda on, t, f: after_adamw(on), 0.98),
]


@pytest.mark.parametrize(("compute", "wanted"), CASES)
def test_only_gradfuse_is_right(compute, wanted):
    ours, theirs = (compute(on, on.tensor, functions(on)).tolist() for on in (gf, torch))
    assert np.allclose(ours, wanted, 1e-3, 0), ours
    assert not np.allclose(theirs, wanted, 1e-3, 0), theirs
