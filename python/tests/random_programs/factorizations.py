"""Factorisations of matrices that are large enough to be cut into blocks."""

import gradfuse as gf

from .theme import Theme

SIDES = (9, 10, 12, 13, 15, 16, 17, 20, 23, 24, 25, 31, 32, 33, 40, 47, 48, 49, 63, 64, 65, 69)
LARGE_SIDES = (80, 97, 128, 131, 137, 144, 150)
RIGHT_HAND_SIDES = (1, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 25, 33, 40)
# The reference's time goes with the elements of a batch, times the side.
MOST_WORK = 100_000

REGULAR = "regular({matrix}, {offset}, {flag})"
TRIANGULAR = "triangular({matrix}, {flag})"
TRIANGLE = "upper={flag}, unitriangular={unit}"
WIDE = "turned({sides})"
FACTOR = "gf.linalg.cholesky(definite({matrix}))"

LINES = [
    *["gf.linalg.cholesky(definite({matrix}), upper={flag})"] * 2,
    "gf.linalg.cholesky_ex(turned(definite({matrix})))[0]",
    *[f"gf.linalg.inv({REGULAR})"] * 2,
    f"gf.linalg.slogdet({REGULAR})[1]",
    f"gf.stack(tuple(gf.linalg.slogdet(turned({REGULAR}))))",
    *[f"gf.linalg.solve({REGULAR}, {{sides}})"] * 2,
    f"gf.linalg.solve(turned({REGULAR}), {{sides}})",
    f"turned(gf.linalg.solve({REGULAR}, {WIDE}, left=False))",
    f"gf.linalg.solve({REGULAR}, {{vector}})",
    f"gf.linalg.solve({REGULAR}[..., None, :, :], gf.stack([{{plain}}, gf.cos({{plain}})]))",
    *[f"gf.linalg.solve_triangular({TRIANGULAR}, {{sides}}, {TRIANGLE})"] * 2,
    f"turned(gf.linalg.solve_triangular({TRIANGULAR}, {WIDE}, {TRIANGLE}, left=False))",
    f"solved_by_factor({FACTOR}, {{sides}})",
    f"solved_and_scaled({REGULAR}, {{sides}}, {{other_sides}})",
    "{matrix} + {sides} @ turned(gf.tanh({other_sides})) / {sides}.shape[-1]",
]


def sizes(rng):
    def with_side(side):
        batches = [count for count in (1, 2, 2, 3, 4, 5) if count * side**3 <= MOST_WORK]
        return rng.choice(batches or [1, 1, 2] if side < 70 else [1]), side

    sides = [rng.choice(SIDES[:14]), rng.choice(LARGE_SIDES if rng.random() < 0.1 else SIDES)]
    rng.shuffle(sides)
    return tuple((*with_side(side), rng.choice(RIGHT_HAND_SIDES)) for side in sides)


THEME = Theme(
    sizes=sizes,
    trial_sizes=(5, 9, 4),
    dtypes=("float32", "float64"),
    roles={
        "matrix": [(1, 1), (0, 1, 1)],
        "sides": [(1, 2), (0, 1, 2)],
        "plain": [(1, 2)],
        "vector": [(1,)],
        "matrices": [(0, 1, 1)],
        "batched_sides": [(0, 1, 2)],
    },
    inputs=("matrix", "matrix", "sides", "sides", "vector"),
    choices={"unit": (False, False, True)},
    exact=[],
    rounded=LINES,
    transforms=[("gf.grad(lambda b: gf.sin({f}(b)).sum())({sides})", "{sides}")],
    maps=[
        ("gf.vmap({f})({matrices})", "{matrices}[0]"),
        ("gf.vmap({f})({batched_sides})", "{batched_sides}[0]"),
        ("gf.vmap({f})({matrices}, {batched_sides})", "{matrices}[0]", "{batched_sides}[0]"),
    ],
    lines=(1, 3),
    nesting=(0.35, 0.15),
)


def turned(x):
    return x.transpose(-1, -2)


# These are far from singular for any `x`, and cost much less than a product of two such matrices.


def definite(x):
    columns = gf.tanh(x[..., :8])
    return columns @ turned(columns) / 32 + gf.eye(x.shape[-1], dtype=x.dtype)


def regular(x, shift, flip):
    """No singular value of an identity plus a skew matrix is below 1. Moving rows makes pivots."""
    x = gf.tanh(x)
    rows = gf.roll((x - turned(x)) / 8 + gf.eye(x.shape[-1], dtype=x.dtype), shift, -2)
    return rows.flip(-2) if flip else rows


def triangular(x, upper):
    """The other triangle holds numbers that must not be read."""
    return definite(x) + (gf.tril(x, -1) if upper else gf.triu(x, 1))


def solved_by_factor(lower, b):
    halfway = gf.linalg.solve_triangular(lower, b, upper=False)
    return gf.linalg.solve_triangular(turned(lower), halfway, upper=True)


def solved_and_scaled(a, b, c):
    """Uses one matrix three times, so that its factors can be shared."""
    sign, magnitude = gf.linalg.slogdet(a)
    scale = sign + magnitude / a.shape[-1]
    return gf.linalg.solve(a, b) + gf.linalg.solve(a, c) * scale[..., None, None]
