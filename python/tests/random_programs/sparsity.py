"""Compares the sparse derivatives of a program with its dense ones, away from the example."""

import warnings

import numpy as np

import gradfuse as gf

from .comparison import TOLERANCES, Verdict

# A dense derivative has the square of this many entries.
MOST_ELEMENTS = 600


def as_vector(leaves):
    floats = [leaf.flatten().to(gf.float64) for leaf in leaves if leaf.dtype.is_floating_point]
    return gf.concat([*floats, gf.zeros(1, dtype=gf.float64)])


def difference(f, example, point, tolerance):
    """Says where the derivatives of `f`, which gives a vector, differ. None if they do not."""
    gf.manual_seed(0)
    weights = gf.linspace(1, 2, f(point).shape[0], dtype=gf.float64)
    for sparse, dense, function in (
        (gf.sparse.jacobian, gf.jacfwd, f),
        (gf.sparse.hessian, gf.hessian, lambda x: gf.sin(f(x)) @ weights),
    ):
        gf.manual_seed(0)
        wanted = gf.compile(dense(function))(point).numpy()
        derivative = sparse(function, example)
        gf.manual_seed(0)
        found = derivative(point).to_dense().numpy().reshape(wanted.shape)
        # A zero times an infinite slope spreads NaNs, and differently in each mode.
        compared = np.isfinite(wanted) & (np.isfinite(found) | np.isfinite(wanted).all())
        scale = np.abs(wanted[compared]).max(initial=1)
        wrong = compared & ~(np.abs(found - wanted) <= tolerance * scale)
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            return f"sparse.{sparse.__name__} has {found[at]} at {at}, and not {wanted[at]}"
    return None


def compare_sparse(program):
    """None for a program that is too large, or has no dense derivative in its first input."""
    if all(x.place for x in program.inputs):
        return None
    sizes = tuple(min(size, 4 + position) for position, size in enumerate(program.sizes[0]))
    variable, first, *others = program.arguments(sizes)
    tolerances = [1e-9, TOLERANCES.get(first.dtype, 0)]

    def note_dtype(x):
        tolerances.append(TOLERANCES.get(x.dtype, 0))
        return x

    function = program.function(note_dtype)
    program.set_closure(function, sizes, 0)
    start = variable.value()

    def f(x):
        return as_vector(function(variable, x.to(first.dtype), *others))

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            point = first.to(gf.float64)
            if "assign" in program.source() or not first.dtype.is_floating_point:
                return None
            if not 0 < point.numel() <= MOST_ELEMENTS or f(point).numel() > MOST_ELEMENTS:
                return None
            gf.hessian(lambda x: f(x).sum())(point)
            gf.jacfwd(f)(point)
        except (gf.Error, IndexError, ZeroDivisionError):
            return None
        if not gf.all(variable.value() == start):
            return None
        try:
            return Verdict(difference(f, gf.zeros_like(point), point, 10 * max(tolerances)))
        except gf.Error as error:
            return Verdict(f"it raises {error!r}")
