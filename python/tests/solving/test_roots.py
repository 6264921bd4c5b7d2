import math

import numpy as np
import pytest

import gradfuse as gf
from gradfuse.solvers import cg, custom_root, fixed_point, gmres, root

RNG = np.random.default_rng(0)


def doubles(values):
    return gf.tensor(np.asarray(values, np.float64))


def bisect(f, x0):
    def halve(ends, _):
        middle = (ends[0] + ends[1]) / 2
        above = f(middle) > 0
        return (gf.where(above, ends[0], middle), gf.where(above, middle, ends[1])), None

    return gf.scan(halve, (x0 * 0, x0 * 10), length=60)[0][0]


SQUARE_ROOTS = {
    "root": lambda a: root(lambda x: x * x - a, doubles(1)),
    "fixed_point": lambda a: fixed_point(lambda x: (x + a / x) / 2, doubles(1)),
    "custom_root": lambda a: custom_root(lambda x: x * x - a, doubles(1), bisect),
    "with a direct solver": lambda a: custom_root(
        lambda x: x * x - a, doubles(1), bisect, lambda g, y: y / g(doubles(1))
    ),
    "with an iterative one": lambda a: custom_root(lambda x: x * x - a, doubles(1), bisect, gmres),
    "cg": lambda a: cg(lambda x: gf.sqrt(a) * x, a),
    "gmres": lambda a: gmres(lambda x: gf.sqrt(a) * x, a),
}


def in_forward_mode(f):
    return lambda x: gf.jvp(f, (x,), (gf.ones_like(x),))[1]


@pytest.mark.parametrize("name", SQUARE_ROOTS)
def test_closed_over_values_get_derivatives_of_several_orders_in_both_modes(name):
    f, exact = SQUARE_ROOTS[name], gf.sqrt
    assert f(doubles(2)).item() == pytest.approx(math.sqrt(2), rel=1e-12)
    for transform in (gf.grad, in_forward_mode, gf.grad):
        f, exact = transform(f), transform(exact)
    a = doubles([0.5, 2, 9])
    np.testing.assert_allclose(
        gf.compile(gf.vmap(f), fullgraph=True)(a), gf.vmap(exact)(a), rtol=1e-9
    )


def test_the_order_has_no_limit():
    f, exact = SQUARE_ROOTS["with a direct solver"], gf.sqrt
    for _ in range(6):
        f, exact = gf.grad(f), gf.grad(exact)
    assert gf.compile(f)(doubles(2)).item() == pytest.approx(exact(doubles(2)).item(), rel=1e-9)


@pytest.mark.parametrize("name", ["root", "gmres"])
def test_a_loaded_program_still_has_its_derivatives(name, tmp_path):
    gf.export_program(SQUARE_ROOTS[name], (doubles(2),)).save(tmp_path / "root.gfp")
    loaded = gf.load_program(tmp_path / "root.gfp")
    assert gf.grad(gf.grad(loaded))(doubles(4)).item() == pytest.approx(-1 / 32)


def test_a_root_of_a_tree_in_a_variable():
    scale = gf.Variable(doubles([2, 3]))

    def equations(x):
        return [x["a"] ** 3 + x["b"] - scale, gf.atan(x["b"] - gf.sum(x["a"]))]

    with gf.GradientTape() as tape:
        # Full steps would overshoot further each time.
        x = root(equations, {"a": doubles([1, 1]), "b": doubles(8)})
    a, b = x["a"].numpy(), x["b"].item()
    np.testing.assert_allclose([*(a**3 + b), b], [2, 3, a.sum()], rtol=1e-12)
    weights = 1 / (3 * a**2)
    np.testing.assert_allclose(tape.gradient(x["b"], scale), weights / (1 + weights.sum()))


def test_untaken_examples_add_nothing_to_a_shared_gradient():
    def total(shared):
        def one(a):
            return gf.cond(a > 0, lambda: SQUARE_ROOTS["root"](a * shared), lambda: a * 0)

        return gf.sum(gf.vmap(one)(doubles([4, -1, 9, 0])))

    assert gf.grad(total)(doubles(1)).item() == pytest.approx(2.5)
    assert gf.grad(gf.grad(total))(doubles(1)).item() == pytest.approx(-1.25)


@pytest.mark.parametrize(
    ("f", "x0", "wanted"),
    [
        (lambda x: gf.log(x) - 1, 1e-7, math.e),
        (lambda x: 1 / x - 1, 1e-6, 1),
        (lambda x: 1 / (x - 1) - 1, doubles(1 + 1e-9), 2),
        (lambda x: x * x, doubles(1), 0),
        (lambda x: x * x - 2, doubles(math.sqrt(2)), math.sqrt(2)),
        (
            lambda x: [x[0] - 1e5, gf.exp(40 * x[1]) * 1e-12 - 1],
            gf.tensor([0.0, 1]),
            [1e5, 0.3 * math.log(10)],
        ),
        (lambda x: [x[0] + x[1] - 1000.1, x[0] / 3 - x[1] - 1000.1 / 3], gf.ones(2), [1000.1, 0]),
    ],
)
def test_small_steps_end_the_search_only_at_a_root(f, x0, wanted):
    np.testing.assert_allclose(root(f, x0), wanted, rtol=1e-5, atol=1e-4)


def test_roundings_neither_end_a_slow_fixed_point_early_nor_keep_it_going():
    assert fixed_point(lambda x: 0.999 * x + 1, 0.0, max_steps=20_000).item() == pytest.approx(
        1000, rel=1e-4
    )
    a = gf.tensor(np.linalg.qr(RNG.normal(size=(20, 20)))[0].astype(np.float32)) * 0.98
    x = fixed_point(lambda x: a @ x + 1, gf.zeros(20))
    np.testing.assert_allclose(
        x, np.linalg.solve(np.eye(20) - a.numpy(), np.ones(20)), rtol=1e-3, atol=1e-3
    )


def test_a_slow_fixed_point_meets_its_tolerance():
    x = fixed_point(lambda x: 0.995 * x + 0.005, doubles(0), rtol=1e-6)
    assert x.item() == pytest.approx(1, rel=2e-6)


def test_a_large_fixed_point_is_differentiated_without_its_matrix():
    size = 20_000
    source = doubles(RNG.normal(size=size))

    def settle(source):
        return fixed_point(lambda x: 0.5 * gf.roll(x, 1) + source, gf.zeros_like(source))

    gradient = gf.compile(gf.grad(lambda source: settle(source)[5]))
    np.testing.assert_allclose(
        gradient(source)[:8], [*0.5 ** np.arange(5, -1, -1), 0, 0], atol=1e-7
    )
    assert gradient.stats().arena_bytes < 200 * 8 * size


@pytest.mark.parametrize("solve", [cg, gmres])
def test_linear_solvers_agree_with_a_factorisation_and_gain_from_a_preconditioner(solve):
    size = 60
    noise = RNG.normal(size=(size, size)) / 20
    scales = np.sqrt(np.geomspace(1, 300, size))
    a = doubles(
        (np.eye(size) + (noise @ noise.T if solve is cg else noise)) * np.outer(scales, scales)
    )
    b, weights = doubles(RNG.normal(size=size)), doubles(RNG.normal(size=size))

    def by(solve):
        return gf.value_and_grad(lambda a, b: solve(a, b) @ weights, (0, 1))(a, b)

    jacobi = {"preconditioner": lambda r: r / gf.diagonal(a), "rtol": 1e-11}
    found = by(lambda a, b: solve(lambda x: a @ x, b, **jacobi))
    value, gradients = by(gf.linalg.solve)
    for got, wanted in zip((found[0], *found[1]), (value, *gradients), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-8)

    def steps(**options):
        return solve(lambda x: a @ x, b, with_status=True, **options)[1].steps.item()

    assert 2 * steps(**jacobi) < steps(rtol=1e-11)
    assert steps(x0=gf.linalg.solve(a, b)) == 0
    assert steps(atol=1e-2) < steps()


@pytest.mark.parametrize("solve", [cg, gmres])
@pytest.mark.parametrize("scale", [0, 1e-200, 1e200])
def test_any_scale_of_a_complex_tree_is_solved_and_differentiated(solve, scale):
    a = gf.tensor(np.array([[2, 1j], [-1j, 3]]))
    b = gf.tensor(np.array([1, 2j]) * scale), doubles(scale)

    def first(b):
        return solve(lambda x: (a @ x[0], 4 * x[1]), b)

    np.testing.assert_allclose(first(b)[0], gf.linalg.solve(a, b[0]), rtol=1e-9)
    assert gf.grad(lambda b: first(b)[1])(b)[1].item() == pytest.approx(0.25)


def test_gmres_restarts():
    a = doubles(np.eye(50) * 2 + np.eye(50, k=1))
    x, status = gmres(lambda x: a @ x, doubles(np.ones(50)), restart=3, with_status=True)
    assert status.steps > 3 and status.converged
    np.testing.assert_allclose(a @ x, np.ones(50), atol=1e-7)


def test_a_tangent_solve_that_relies_on_a_triangle_is_transposed():
    lower = doubles([[2, 0], [5, 4]])

    def solve(b):
        def substitute(g, y):
            return gf.linalg.solve_triangular(gf.jacfwd(g)(y), y[:, None], upper=False)[:, 0]

        return custom_root(
            lambda x: lower @ x - b, b, lambda f, x: gf.linalg.solve(lower, b), substitute
        )

    np.testing.assert_allclose(gf.jacrev(solve)(doubles([1, 2])), np.linalg.inv(lower))


def test_a_solver_of_its_own_operator_needs_a_transposed_one():
    a = doubles([[2, 1], [5, 4]])

    def solve(b, *transposed):
        def by_own(_, y):
            return gmres(lambda x: a @ x, y)

        return custom_root(lambda x: a @ x - b, b, by_own, by_own, *transposed)

    b = doubles([1, 2])
    np.testing.assert_allclose(gf.jacfwd(solve)(b), np.linalg.inv(a))
    np.testing.assert_allclose(
        gf.jacrev(solve)(b, lambda _, y: gmres(lambda x: x @ a, y)), np.linalg.inv(a)
    )
    with pytest.raises(gf.AutodiffError, match="Pass a transpose_solve"):
        gf.jacrev(solve)(b)


def test_a_users_solver_may_read_values():
    def cube_root(a):
        return custom_root(lambda x: x**3 - a, 1.0, lambda f, x: doubles(a.item() ** (1 / 3)))

    assert gf.grad(cube_root)(doubles(8)).item() == pytest.approx(1 / 12)


def test_each_example_has_its_status():
    def solve(a):
        return root(lambda x: x * x - a, doubles(3), with_status=True)

    x, status = gf.vmap(solve)(doubles([4, -1, 9]))
    assert status.converged.tolist() == [True, False, True]
    assert status.steps[2] == 0 and status.progress[1].item() == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(x[::2], [2, 3])


def test_a_derivative_that_does_not_converge_is_never_taken_for_right():
    a = doubles(np.diag([1, 2, 3]))

    def total(b, with_status):
        # An eigenvector takes one step, but the gradient's right-hand side takes three.
        x = cg(lambda x: a @ x, b, max_steps=1, with_status=with_status)
        return gf.sum(x[0] if with_status else x)

    assert gf.isnan(gf.grad(total)(doubles([1, 0, 0]), True)).all()
    with pytest.raises(gf.ConvergenceError, match="cg backward: has not converged in 1 steps"):
        gf.compile(gf.grad(total))(doubles([1, 0, 0]), False)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (
            lambda: root(lambda x: x * x + 2, 0.0),
            gf.ConvergenceError,
            "root: makes no progress after 1 steps, and the residual is still 2",
        ),
        (
            lambda: root(gf.exp, doubles(0), max_steps=5),
            gf.ConvergenceError,
            "has not converged in 5 steps, and the residual is still 0.00674",
        ),
        (lambda: root(lambda x: gf.sqrt(x) - 1, 0.0), gf.ConvergenceError, "no progress"),
        (lambda: root(lambda x: x, math.nan), gf.ConvergenceError, "still nan"),
        (
            lambda: root(gf.sum, gf.ones(2)),
            gf.ShapeError,
            "as many equations as its 2 unknowns, but got 1",
        ),
        (
            lambda: fixed_point(lambda x: 2 * x, 1.0),
            gf.ConvergenceError,
            "fixed_point: makes no progress",
        ),
        (lambda: fixed_point(lambda x: -x, 1.0), gf.ConvergenceError, "in 10000 steps"),
        (lambda: fixed_point(lambda x: [x], 1.0), gf.ShapeError, "the result must"),
        (lambda: cg(lambda x: 0 * x, gf.ones(2)), gf.ConvergenceError, "cg: makes no progress"),
        (lambda: cg(lambda x: x, gf.tensor([1, math.inf])), gf.ConvergenceError, "cg: "),
        (
            lambda: gmres(lambda x: x * gf.tensor([1.0, 0]), gf.ones(2)),
            gf.ConvergenceError,
            "gmres: makes no progress",
        ),
        (lambda: gmres(lambda x: x, gf.ones(2), restart=0), gf.Error, "restart must be positive"),
        (lambda: gmres(lambda x: x, gf.ones(2), x0=gf.ones(3)), gf.ShapeError, "x0 must be"),
        (lambda: cg(lambda x: x, gf.ones(0)), gf.ShapeError, "at least one number"),
        (lambda: cg(lambda x: x, gf.ones(2, dtype=gf.float16)), gf.DTypeError, "b must be float32"),
    ],
)
def test_errors_name_their_cause(call, error, text):
    with pytest.raises(error, match=text):
        call()
