"""Solvers around random functions, in equations that have one solution and are well conditioned."""

import gradfuse as gf

from .enclosure import Enclosure, transformed
from .vocabulary import each

# Lines on vectors that are smooth, and hardly stretch a change in `{u}` and `{v}`.
SMOOTH = [
    *each("gf.NAME({u} + {v}) / 2", "sin tanh atan erf softplus"),
    "gf.sin({u} + {number})",
    "gf.sin({u}) * gf.cos({v}.flip(0)) / 2",
    "(gf.roll({u}, {offset}, 0) - gf.tanh({v})) / 2",
    "gf.pad({u}[1:], [0, 1]) / 2 + gf.sin({v}) / 2",
    "gf.softmax({u}, 0) - gf.tanh({v}).mean() / 2",
    "gf.index_add(gf.sin({u}), 0, gf.arange(2) // {count}, {v}[-2:]) / 3",
    "gf.imag(gf.exp(1j * {u}) * gf.complex(gf.cos({v}), gf.sin({v}))) / 2",
    "spun({u}, {v})",
]
CLOSING_OVER = [
    "gf.tanh({u} * fitted({y}, {u}))",
    "gf.sin({u} + fitted({z}, {u}))",
    "gf.where(fitted({y}, {u}) > 0.3, gf.tanh({u}), {v})",
    "gf.linalg.solve(definite(gf.outer(fitted({y}, {u}), fitted({z}, {u}))), gf.sin({u}))",
]

SOLVERS = [
    *["integrated({f}, p, stiff=False)", "integrated({f}, p, stiff=True)"],
    *each("NAME({f}, p)", "by_root by_fixed_point by_cg"),
    "by_gmres({f}, p, {turn})",
]
ENCLOSURE = Enclosure(
    lines=[transformed(solver, "{length}") for solver in SOLVERS], inner=SMOOTH + CLOSING_OVER
)

# A rounding may decide whether a solver takes one more step. That must not show as a mismatch.
RTOL = 1e-6


def spun(u, v):
    """A loop that closes over a complex value."""
    turn = gf.exp(0.2j * v)
    return gf.imag(gf.scan(lambda z, _: (z * turn, None), gf.exp(1j * u), length=2)[0]) / 2


def integrated(f, p, stiff):
    times = gf.linspace(0, 0.5, 3, dtype=p.dtype)
    options = {"rtol": RTOL, "atol": RTOL, "stiff": stiff, "max_steps": 100}
    return gf.solvers.odeint(lambda t, y: f(y, p * gf.cos(t)) - y / 2, p, times, **options)[1:]


def by_root(f, p):
    return gf.solvers.root(lambda x: x + f(x, p) / 4 - p, gf.zeros_like(p), rtol=RTOL)


def by_fixed_point(f, p):
    return gf.solvers.fixed_point(lambda x: f(x, p) / 8 + p, gf.zeros_like(p), rtol=RTOL)


def linearized(f, p):
    return lambda v: gf.jvp(lambda x: f(x, p), (p,), (v,))[1]


def by_cg(f, p):
    forward, backward = linearized(f, p), gf.vjp(lambda x: f(x, p), p)[1]
    return gf.solvers.cg(lambda v: v + backward(forward(v))[0] / 2, gf.cos(p), rtol=RTOL)


def by_gmres(f, p, turn):
    """The unknowns are complex if `turn` is."""
    forward = linearized(f, p)

    def product(v):
        if v.dtype.is_complex:
            return v + gf.complex(forward(gf.real(v)), forward(gf.imag(v))) * turn / 4
        return v + forward(v) * turn / 4

    return gf.real(gf.solvers.gmres(product, gf.cos(p) * turn, rtol=RTOL, restart=5))
