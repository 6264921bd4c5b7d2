"""Products, solves and assemblies of tiny matrices, as in kinematics and in filters."""

import gradfuse as gf

from .theme import Theme

BATCHES = (1, 5, 16, 21, 64)

EXACT = [
    "turned({matrix})",
    "{matrix}[..., {margin} - 1]",
    "gf.diagonal({matrix}, 0, -2, -1)",
    "gf.concat([{vector}[..., 1:], gf.ones_like({vector}[..., :1])], -1)",
    "gf.concat([gf.zeros_like({matrix}[..., :1, :]), {matrix}[..., :-1, :]], -2)",
    "gf.stack([{vector}[..., -1], gf.ones_like({vector}[..., 0]), {vector}[..., 0]], -1)",
    "skew({triple})",
]

# Products are scaled, so that a chain of them stays near 1.
ROUNDED = [
    *["{matrix} @ {other_matrix} / 3"] * 2,
    "{matrix} @ {other_matrix} @ turned({matrix}) / 9",
    "{matrix} @ {wide} @ turned({other_wide}) / 9",
    "turned({matrix}) @ {wide} / 3",
    "{matrix}[..., :, :2] @ {other_matrix}[..., -2:, :] / 2",
    *["applied({matrix}, {vector}) / 3"] * 2,
    "{matrix} + {vector}[..., None] * gf.sin({other_vector})[..., None, :]",
    "(affine({matrix}, {vector}) @ affine({other_matrix}, {other_vector}))[..., :-1, 1:] / 3",
    "gf.sin({vector}) * {triple}[..., 1:2]",
    *["gf.linalg.cross(*broadcast({triple}, gf.tanh({other_triple})))"] * 2,
    "rotation({vector}[..., 0]) @ turned(rotation({triple}[..., 1])).flip(-1)",
    "applied(rotation({vector}[..., -1]), {triple})",
    "{frame} @ skew(gf.tanh({triple})) @ {other_frame} / 3",
    "applied({frame}, gf.tanh({triple}))",
    "gf.linalg.cholesky(positive({matrix}), upper={flag})",
    "gf.linalg.cholesky(positive({wide}))",
    "gf.linalg.solve(positive({matrix}), {wide})",
    "gf.linalg.solve(regular({matrix}, {offset}, {flag}), {vector}[..., None])[..., 0]",
    "gf.linalg.solve_triangular(triangular({matrix}, {flag}), {other_matrix}, upper={flag})",
    "solved_by_factor(gf.linalg.cholesky(positive({matrix})), {wide})",
    "gf.linalg.inv(regular({matrix}, {offset}, {flag}))",
    "{vector} * gf.linalg.slogdet(positive({matrix}))[1][..., None]",
]

BATCHED = "({vectors}, {matrices}, {triples})"
EXAMPLE = ("{vectors}[0]", "{matrices}[0]", "{triples}[0]")


def sizes(rng):
    return tuple((rng.choice(BATCHES), rng.randint(2, 6), rng.randint(2, 6), 3) for _ in range(2))


THEME = Theme(
    sizes=sizes,
    trial_sizes=(7, 5, 4, 3),
    dtypes=("float32", "float64"),
    roles={
        "matrix": [(1, 1), (0, 1, 1)],
        "wide": [(1, 2), (0, 1, 2)],
        "vector": [(1,), (0, 1)],
        "triple": [(3,), (0, 3)],
        "frame": [(3, 3), (0, 3, 3)],
        "point": [(1,)],
        "matrices": [(0, 1, 1)],
        "vectors": [(0, 1)],
        "triples": [(0, 3)],
    },
    inputs=("matrices", "matrix", "wide", "point", "vectors", "triples"),
    choices={},
    exact=EXACT,
    rounded=ROUNDED,
    transforms=[
        *[("gf.jacfwd({f})({point})", "{point}")] * 2,
        ("gf.grad(lambda v: gf.sin({f}(v)).sum())({vector})", "{vector}"),
    ],
    maps=[
        *[(f"gf.vmap({{f}}){BATCHED}", *EXAMPLE)] * 3,
        *[(f"gf.vmap(gf.jacfwd({{f}})){BATCHED}", *EXAMPLE)] * 3,
    ],
    lines=(2, 6),
    nesting=(0.25, 0.1),
)


def broadcast(a, b):
    shape = (a + b).shape
    return gf.expand(a, shape), gf.expand(b, shape)


def applied(matrix, vector):
    return (matrix @ vector[..., None])[..., 0]


def assembled(*rows):
    return gf.stack([gf.stack(row, -1) for row in rows], -2)


def skew(v):
    x, y, z, zero = v[..., 0], v[..., 1], v[..., 2], gf.zeros_like(v[..., 0])
    return assembled([zero, -z, y], [z, zero, -x], [-y, x, zero])


def rotation(angle):
    c, s, zero, one = gf.cos(angle), gf.sin(angle), gf.zeros_like(angle), gf.ones_like(angle)
    return assembled([c, -s, zero], [s, c, zero], [zero, zero, one])


def affine(matrix, vector):
    """The matrix with one more row and column that applies `matrix` and then adds `vector`."""
    matrix, columns = broadcast(matrix, vector[..., None])
    last = [gf.zeros_like(matrix[..., :1, :]), gf.ones_like(matrix[..., :1, :1])]
    return gf.concat([gf.concat([matrix, columns[..., :1]], -1), gf.concat(last, -1)], -2)
