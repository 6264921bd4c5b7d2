import types

import numpy as np
import pytest
from nestings import NAMES, NESTINGS, evaluate

import gradfuse as gf


def plain_jvp(f, primals, tangents):
    """A pullback is linear, so its own pullback is forward mode."""

    def pulled(w):
        return (gf.grad(lambda x: (f(x) * w).sum())(*primals) * tangents[0]).sum()

    return None, gf.grad(pulled)(gf.zeros(3, dtype=gf.float64))


def plain_scan(f, carry, xs):
    ys = []
    for x in xs:
        carry, y = f(carry, x)
        ys.append(y)
    return carry, gf.stack(ys)


# The same meanings from eager operations, Python's loops and reverse mode alone.
PLAIN = types.SimpleNamespace(
    **vars(gf)
    | {
        "compile": lambda f: f,
        "checkpoint": lambda f: f,
        "jvp": plain_jvp,
        "scan": plain_scan,
        "vmap": lambda f: lambda xs: gf.stack([f(x) for x in xs]),
    }
)


@pytest.mark.parametrize("nesting", NESTINGS, ids=NAMES)
def test_a_nesting_agrees_with_the_plain_program(nesting):
    np.testing.assert_allclose(evaluate(gf, nesting), evaluate(PLAIN, nesting), 1e-10)
