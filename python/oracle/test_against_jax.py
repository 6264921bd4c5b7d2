import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from nestings import NAMES, NESTINGS, POINT, evaluate

import gradfuse as gf

jax.config.update("jax_enable_x64", True)
JAX = types.SimpleNamespace(
    **{name: getattr(jnp, name) for name in ("sin", "tanh", "stack")},
    **{name: getattr(jax, name) for name in ("grad", "jvp", "vmap", "checkpoint")},
    tensor=jnp.asarray,
    compile=jax.jit,
    scan=jax.lax.scan,
)


@pytest.mark.parametrize("nesting", NESTINGS, ids=NAMES)
def test_nestings(nesting):
    np.testing.assert_allclose(evaluate(gf, nesting), evaluate(JAX, nesting), 1e-10)


@pytest.mark.parametrize("name", ["jacrev", "jacfwd", "hessian"])
def test_jacobians_of_trees(name):
    def run(library, xp):
        def f(a, b):
            return {"u": xp.sin(a["x"][:, None] * b), "v": (a["y"] * b).sum()}

        x = xp.tensor(POINT)
        return getattr(library, name)(f, (0, 1))({"x": x, "y": x[0]}, x[1:])

    found, expected = jax.tree.map(np.asarray, run(gf, gf)), run(jax, JAX)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-12, strict=True), found, expected)
