import math

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp

import gradfuse as gf
from gradfuse.solvers import odeint

both_methods = pytest.mark.parametrize("stiff", [False, True])
# A gradient in so few numbers comes from forward mode, and one in more from reverse mode.
both_modes = pytest.mark.parametrize("copies", [1, 7])
# The solution at 5 of y' = cos(20 t) - y, from y(0) = 0.
RESPONSE = (math.cos(100) + 20 * math.sin(100) - math.exp(-5)) / 401


def doubles(values):
    return gf.tensor(np.asarray(values, np.float64))


def predators(t, y, p, stack=gf.stack):
    return stack([p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1] + 0.1 * t])


def robertson(t, y, k, stack=gf.stack):
    a, b, c = k[0] * y[0], k[1] * y[1] * y[1], k[2] * y[1] * y[2]
    return stack([c - a, a - b - c, b])


def by_scipy(f, y0, times, p, method):
    field = lambda t, y: f(t, y, p, np.stack)  # noqa: E731
    return solve_ivp(field, times[[0, -1]], y0, method, times, rtol=1e-12, atol=1e-16).y.T


@both_methods
@pytest.mark.parametrize("times", [np.linspace(0, 6, 41), np.linspace(2, -1, 4)])
def test_solutions_agree_with_scipy(times, stiff):
    p, y0 = np.array([1.5, 1, 3, 1]), np.array([1.0, 1.0])
    found = odeint(lambda t, y: predators(t, y, doubles(p)), doubles(y0), times, stiff=stiff)
    np.testing.assert_allclose(found, by_scipy(predators, y0, times, p, "DOP853"), rtol=2e-6)


def test_a_stiff_problem_takes_few_steps_and_has_its_gradient():
    k, y0 = np.array([0.04, 3e7, 1e4]), np.array([1.0, 0, 0])
    times = np.array([0, 1e-2, 1, 1e2, 1e4])

    def solve(k):
        options = {"stiff": True, "atol": 1e-13, "with_status": True}
        return odeint(lambda t, y: robertson(t, y, k), doubles(y0), times, **options)

    found, status = solve(doubles(k))
    np.testing.assert_allclose(found, by_scipy(robertson, y0, times, k, "Radau"), rtol=1e-6)
    assert status.converged and status.steps.item() < 1000 and status.progress.item() == 1e4
    gradient = gf.grad(lambda k: solve(k)[0][-1, 0])(doubles(k)).numpy()
    for slope, step in zip(gradient, np.diag(k * 1e-4), strict=True):
        ends = [by_scipy(robertson, y0, times, at, "Radau")[-1, 0] for at in (k + step, k - step)]
        assert slope == pytest.approx((ends[0] - ends[1]) / (2 * step.sum()), rel=1e-5)


def test_the_implicit_method_is_right_between_its_long_steps():
    times = np.linspace(0, 10, 23)
    found = odeint(lambda t, y: -1e7 * (y - gf.cos(t)) - gf.sin(t), doubles(1), times, stiff=True)
    np.testing.assert_allclose(found, np.cos(times), atol=1e-7)


@both_modes
@both_methods
def test_derivatives_in_closed_over_values_the_start_and_the_times(stiff, copies):
    def last(x):
        rate, y0, start, end = x
        rates = rate.expand(copies)
        field = lambda t, y: -rates.mean() * t * y  # noqa: E731
        return odeint(field, y0, [start, end], stiff=stiff, rtol=1e-10)[-1]

    def exact(x):
        rate, y0, start, end = x
        return y0 * gf.exp(-rate * (end * end - start * start) / 2)

    x = doubles([0.7, 1.3, 0.2, 1.5])
    for transform in (gf.jacfwd, gf.jacrev, gf.hessian):
        found = gf.compile(transform(last), fullgraph=True)(x)
        np.testing.assert_allclose(found, transform(exact)(x), rtol=1e-4, atol=1e-6)


@both_modes
def test_a_third_derivative_in_reverse_mode(copies):
    def last(rate):
        rates = rate.expand(copies)
        return odeint(lambda t, y: -rates.mean() * y, doubles(1), [0, 2], rtol=1e-10)[-1]

    found = gf.compile(gf.grad(gf.grad(gf.grad(last))))(doubles(0.5))
    assert found.item() == pytest.approx(-8 / math.e, rel=1e-6)


@both_methods
def test_derivatives_are_right_at_an_equilibrium(stiff):
    def last(y0):
        return odeint(lambda t, y: gf.stack([y[1], -gf.sin(y[0])]), y0, [0, 20], stiff=stiff)[-1]

    c, s = math.cos(20), math.sin(20)
    np.testing.assert_allclose(gf.jacrev(last)(doubles([0, 0])), [[c, s], [-s, c]], atol=1e-5)


@both_methods
@pytest.mark.parametrize("level", [0, 1])
def test_derivatives_are_right_in_controls_that_switch_between_equal_values(level, stiff):
    def last(controls):
        field = lambda t, y: controls[gf.clamp(10 * t, 0, 9).to(gf.int64)] - y  # noqa: E731
        return odeint(field, doubles(0), [0, 1], stiff=stiff)[-1]

    exact = np.diff(np.exp(np.linspace(-1, 0, 11)))
    np.testing.assert_allclose(gf.grad(last)(doubles([level] * 10)), exact, rtol=1e-3)


def test_derivatives_are_right_in_a_quick_term_whose_factor_is_zero():
    slope = gf.grad(lambda a: odeint(lambda t, y: a * gf.cos(40 * t), doubles(0), [0, 3])[-1])
    assert slope(doubles(0)).item() == pytest.approx(math.sin(120) / 40, abs=1e-6)


@pytest.mark.parametrize("dtype", [gf.float32, gf.float64])
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("factor", [0, 1e-9, 1e-4, 1])
def test_derivatives_are_right_in_a_quick_term_whose_factor_is_small(factor, start, dtype):
    def last(a):
        return odeint(lambda t, y: a * gf.cos(20 * t) - y, doubles(start).to(dtype), [0, 5])[-1]

    found = gf.grad(last)(doubles(factor).to(dtype)).item()
    assert found == pytest.approx(RESPONSE, rel=1e-2 if dtype == gf.float32 else 1e-5)


# Each term, the order of its first derivative at zero that is not zero, and that of y(5).
HIDDEN_TERMS = {
    "square": (lambda a, t, clock: a * a * gf.cos(20 * t), 2, 2 * RESPONSE),
    "cube": (lambda a, t, clock: a * a * a * gf.cos(20 * t), 3, 6 * RESPONSE),
    "of the state": (lambda a, t, clock: a * a * gf.cos(20 * clock), 2, 2 * RESPONSE),
    "inside": (lambda a, t, clock: (a * gf.sin(10 * t)) ** 2, 2, 1 - math.exp(-5) - RESPONSE),
    "compiled": (gf.compile(lambda a, t, clock: a * a * gf.cos(20 * t)), 2, 2 * RESPONSE),
    "switch": (lambda a, t, clock: gf.where(t > 3.3, a * a, 0), 2, 2 - 2 * math.exp(-1.7)),
    "branch": (
        lambda a, t, clock: gf.cond(t >= 0, lambda: a * a * gf.cos(20 * t), lambda: 0 * a),
        2,
        2 * RESPONSE,
    ),
    "contact": (lambda a, t, clock: a * a * gf.relu(clock - 3.3), 2, 1.4 + 2 * math.exp(-1.7)),
    "quotient": (
        lambda a, t, clock: a * a / (1 + 100 * (clock - 3) ** 2),
        2,
        quad(lambda t: 2 * math.exp(t - 5) / (1 + 100 * (t - 3) ** 2), 0, 5, points=[3])[0],
    ),
}


@both_methods
@pytest.mark.parametrize("name", HIDDEN_TERMS)
def test_higher_derivatives_are_right_in_a_term_that_lower_ones_do_not_show(name, stiff):
    term, order, exact = HIDDEN_TERMS[name]

    def last(a):
        field = lambda t, y: gf.stack([term(a, t, y[1]) - y[0], gf.ones_like(a)])  # noqa: E731
        return odeint(field, doubles([0, 0]), [0, 5], stiff=stiff)[-1, 0]

    derivative = gf.compile(last)
    for _ in range(order):
        derivative = gf.grad(derivative)
    assert derivative(doubles(0)).item() == pytest.approx(exact, rel=1e-4)


def quick_square(a):
    return odeint(lambda t, y: gf.sum(a * a) * gf.cos(20 * t) - y, doubles(0), [0, 5])[-1]


def by_tapes(a):
    with gf.GradientTape() as outer:
        outer.watch(a)
        with gf.GradientTape() as inner:
            inner.watch(a)
            y = quick_square(a)
        slope = inner.gradient(y, a)[0]
    return outer.gradient(slope, a)


def in_a_loop(a):
    return gf.scan(lambda total, _: (total + quick_square(a) / 2, None), doubles(0), length=2)[0]


def mapped(a):
    return gf.mean(gf.vmap(quick_square)(gf.stack([a, -a])))


# Each gives the first row of the Hessian.
SECOND_DERIVATIVES = {
    "tapes": by_tapes,
    "forward twice": lambda a: gf.jacfwd(gf.jacfwd(quick_square))(a)[0],
    "reverse over forward": lambda a: gf.jacrev(gf.jacfwd(quick_square))(a)[0],
    "compiled": lambda a: gf.compile(gf.hessian(quick_square))(a)[0],
    "compiled between": lambda a: gf.jacrev(gf.compile(gf.grad(quick_square)))(a)[0],
    "symbolic sizes": lambda a: gf.hessian(gf.compile(quick_square, dynamic=True))(a)[0],
    "in a loop": lambda a: gf.hessian(in_a_loop)(a)[0],
    "mapped": lambda a: gf.hessian(mapped)(a)[0],
}


@pytest.mark.parametrize("count", [2, 7])
@pytest.mark.parametrize("way", SECOND_DERIVATIVES)
def test_each_way_to_a_second_derivative_refines_the_steps(way, count):
    found = SECOND_DERIVATIVES[way](doubles([0] * count))
    np.testing.assert_allclose(found, 2 * RESPONSE * np.eye(count)[0], rtol=1e-4)


@pytest.mark.parametrize("second", [gf.hessian, lambda f: gf.jacrev(gf.jacrev(f))])
@pytest.mark.parametrize("compiles", [False, True])
@both_modes
def test_a_second_derivative_that_runs_out_of_steps_says_so(second, compiles, copies):
    def solve(a, **options):
        field = lambda t, y: gf.sum(a * a) * gf.cos(20 * t) - y  # noqa: E731
        return odeint(field, doubles(0), [0, 0.1, 5], max_steps=100, **options)

    def hessian(f):
        return (gf.compile(second(f)) if compiles else second(f))(doubles([0] * copies))

    assert solve(doubles([0] * copies))[-1].item() == 0
    with pytest.raises(gf.ConvergenceError, match="100 steps"):
        hessian(lambda a: solve(a)[-1])
    assert np.isnan(hessian(lambda a: solve(a, with_status=True)[0][-1])[0, 0].item())


def test_an_example_that_failed_can_be_left_out_of_a_second_derivative():
    def loss(a):
        solve = lambda end: odeint(  # noqa: E731
            lambda t, y: a * gf.cos(t) * y, doubles(1), end, max_steps=100, with_status=True
        )
        ys, status = gf.vmap(solve)(doubles([[0, 1], [0, 1000]]))
        return gf.sum(gf.where(status.converged, ys[:, -1], 0))

    exact = math.sin(1) ** 2 * math.exp(math.sin(1))
    assert gf.grad(gf.grad(loss))(doubles(1)).item() == pytest.approx(exact, rel=1e-6)


def test_steps_are_not_refined_for_a_derivative_that_is_not_taken():
    def steps(a):
        field = lambda t, y: a * a * gf.cos(200 * t) - y  # noqa: E731
        return odeint(field, doubles(0), [0, 5], with_status=True)[1].steps.item()

    assert steps(doubles(0)) < 50


@both_methods
@both_modes
def test_a_jump_at_a_fixed_time_stays_there_when_the_times_move(stiff, copies):
    def last(times):
        field = lambda t, y: gf.where(t < 1, 1, 0) - y  # noqa: E731
        return odeint(field, doubles(0), times, stiff=stiff)[-1]

    middle = [0.5] * copies
    exact = [-math.exp(-2), *[0] * copies, math.exp(-2) - math.exp(-1)]
    np.testing.assert_allclose(gf.grad(last)(doubles([0, *middle, 2])), exact, atol=1e-5)


def test_a_small_constant_with_a_large_effect_hides_no_other_derivative():
    def last(p):
        return odeint(lambda t, y: p[0] * gf.cos(20 * t) - 1e12 * p[1] * y, doubles(1), [0, 5])[-1]

    assert gf.grad(last)(doubles([1e-12, 1e-12]))[0].item() == pytest.approx(RESPONSE, rel=1e-5)


@both_modes
def test_an_infinite_slope_in_one_input_spoils_no_other_gradient(copies):
    def last(p):
        return odeint(lambda t, y: -(p[1:].mean() + gf.sqrt(p[0])) * y, doubles(1), [0, 1])[-1]

    found = gf.grad(last)(doubles([0] + [0.7] * copies))
    assert found[1:].sum().item() == pytest.approx(-math.exp(-0.7), rel=1e-6)


@both_modes
def test_a_tank_that_starts_empty_has_gradients(copies):
    def level(full, inflow):
        def field(t, y):
            return gf.stack([inflow.mean() - y[0], y[0] - gf.sqrt(y[1])])

        return odeint(field, gf.stack([full, doubles(0)]), [0, 1])[-1, 1]

    full, inflow, step = doubles(0.7), doubles([0.1] * copies), 1e-3
    by_full, by_inflow = gf.grad(level, argnums=(0, 1))(full, inflow)
    changes = [
        level(full + step, inflow) - level(full - step, inflow),
        level(full, inflow + step) - level(full, inflow - step),
    ]
    np.testing.assert_allclose(
        gf.stack([by_full, by_inflow.sum()]), gf.stack(changes) / 2 / step, 1e-4
    )


@both_methods
def test_a_start_with_an_infinite_slope(stiff):
    found = odeint(lambda t, h: 1 - gf.sqrt(h), doubles(0), [0, 2], stiff=stiff)[-1].item()
    assert -2 * (math.sqrt(found) + math.log(1 - math.sqrt(found))) == pytest.approx(2, rel=1e-6)


def test_float32_crosses_late_jumps_and_takes_large_integer_times():
    late = odeint(lambda t, y: gf.where(t < 900, 0.0, 100.0), 0.0, gf.tensor([0.0, 901]))
    assert late[-1].item() == pytest.approx(100, rel=1e-3)
    found = odeint(lambda t, y: -y, 1.0, 1_700_000_000 + gf.arange(3))
    np.testing.assert_allclose(found, np.exp(-np.arange(3)), rtol=1e-4)


def test_steps_are_long_at_an_equilibrium_if_derivatives_do_not_matter():
    def steps(control):
        options = {"control_derivatives": control, "with_status": True}
        return odeint(lambda t, y: -50 * y, doubles(0), [0, 20], **options)[1].steps.item()

    assert steps(False) < 10 < 100 < steps(True)


@both_modes
def test_a_rejected_step_that_leaves_the_domain_spoils_no_gradient(copies):
    def last(rates):
        # The logarithm is NaN wherever a long step overshoots.
        def field(t, y):
            return rates.mean() * (0 * gf.log(y) - gf.where(t > 1, 30, 1e-3) * y)

        return gf.log(odeint(field, doubles(1), [0, 1.5], rtol=1e-9, atol=0)[-1])

    assert gf.grad(last)(doubles([1] * copies)).sum().item() == pytest.approx(-15.001, rel=1e-6)


@both_modes
def test_a_fall_from_rest_has_a_gradient_although_its_speed_has_no_slope_there(copies):
    def last(drags):
        field = lambda t, v: 1 - drags.mean() * gf.sqrt(v * v) * v  # noqa: E731
        return odeint(field, doubles(0), [0, 1])[-1]

    exact = (1 / math.cosh(1) ** 2 - math.tanh(1)) / 2
    assert gf.grad(last)(doubles([1] * copies)).sum().item() == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("lanes", [(), (50,)])
def test_a_gradient_in_a_few_numbers_takes_one_pass_and_stores_no_step(lanes):
    def loss(p):
        ys = odeint(lambda t, y: predators(t, y, p), doubles([1, 1]), [0, 1, 3], rtol=1e-10)
        return gf.sum(ys * ys)

    mapped = gf.vmap if lanes else lambda f: f
    p = doubles(np.array([1.5, 1, 3, 1]) * np.random.default_rng(0).uniform(0.9, 1, (*lanes, 4)))
    few, many = (gf.compile(mapped(gf.value_and_grad(loss))) for _ in range(2))
    graph = few.explain(p).graph
    assert (graph.count("scan"), graph.count("while"), graph.count("sized")) == (1, 1, 0)
    assert "sized" in many.explain(gf.pad(p, (0, 3))).graph
    np.testing.assert_allclose(few(p)[1], many(gf.pad(p, (0, 3)))[1][..., :4], rtol=1e-9)


def test_an_unused_element_with_an_infinite_slope_spoils_no_gradient():
    def last(rate):
        field = lambda t, y: gf.stack([-rate * y[0], gf.sqrt(y[1])])  # noqa: E731
        return odeint(field, doubles([1, 0]), [0, 1])[-1, 0]

    assert gf.grad(last)(doubles(1)).item() == pytest.approx(-1 / math.e, rel=1e-6)


@both_methods
def test_trees_of_real_and_complex_states(stiff):
    def field(t, y):
        return {"wave": 2j * y["wave"], "count": (1.0, -y["count"][1])}

    start = {"wave": gf.tensor([1 + 0j, 1j]), "count": (0.0, gf.ones(2, 2))}
    found = odeint(field, start, gf.tensor([0, 0, 0.5, 0.5, 1]), stiff=stiff)
    times = np.array([0, 0, 0.5, 0.5, 1])
    assert found["wave"].dtype == gf.complex64 and found["count"][1].shape == (5, 2, 2)
    np.testing.assert_allclose(found["wave"], np.exp(2j * times)[:, None] * [1, 1j], atol=1e-4)
    np.testing.assert_allclose(found["count"][0], times, atol=1e-6)
    np.testing.assert_allclose(found["count"][1][:, 0, 1], np.exp(-times), rtol=1e-4)


@both_methods
def test_each_example_has_its_own_steps_status_and_gradient(stiff):
    def solve(y0, rate):
        ys, status = odeint(
            lambda t, y: rate * y * y, y0, [0, 0.5, 1], stiff=stiff, with_status=True
        )
        return ys, status

    starts, rate = doubles([0.1, 1.25, 0.9, -3]), doubles(1)
    ys, status = gf.compile(gf.vmap(solve, (0, None)))(starts, rate)
    assert status.converged.tolist() == [True, False, True, True]
    assert status.progress[1].item() == pytest.approx(0.8, rel=1e-5)
    assert status.steps[0] < status.steps[2]
    np.testing.assert_allclose(ys[1], [1.25, 1.25 / 0.375, np.nan], rtol=1e-6)
    exact = starts.numpy() / (1 - starts.numpy())
    np.testing.assert_allclose(ys[[0, 2, 3], -1], exact[[0, 2, 3]], rtol=1e-6)

    def total(rate):
        return gf.sum(gf.vmap(solve, (0, None))(starts[[0, 2, 3]], rate)[0][:, -1])

    assert gf.grad(total)(rate).item() == pytest.approx(sum(exact[[0, 2, 3]] ** 2), rel=1e-5)


def test_a_bound_on_the_step_finds_a_short_pulse():
    pulse = lambda t, y: gf.exp(-(((t - 70) / 0.05) ** 2))  # noqa: E731
    found = odeint(pulse, doubles(0), [0, 100], longest_step=0.1)[-1]
    assert found.item() == pytest.approx(0.05 * math.sqrt(math.pi), rel=1e-6)


@both_modes
def test_it_exports_with_its_gradient(tmp_path, copies):
    def last(rate):
        rates = rate.expand(copies)
        return odeint(lambda t, y: -rates.mean() * y, doubles(1), [0, 1], max_steps=64)[-1]

    gf.export_program(gf.value_and_grad(last), (doubles(1),)).save(tmp_path / "decay.gfp")
    value, slope = gf.load_program(tmp_path / "decay.gfp")(doubles(2))
    assert (value.item(), slope.item()) == pytest.approx((math.exp(-2), -math.exp(-2)), rel=1e-6)


def test_the_function_is_entered_once_and_sizes_stay_symbolic():
    entries = []

    def field(t, y):
        entries.append(t)
        return -y

    solve = gf.compile(lambda y0, times: odeint(field, y0, times), dynamic=True, fullgraph=True)
    for count in (3, 7, 12):
        found = solve(gf.ones(count + 1), gf.linspace(0, 1, count))
        np.testing.assert_allclose(found[-1], [1 / math.e] * (count + 1), rtol=1e-4)
    assert len(entries) == 3 and solve.stats().captures == 1


def decay(t, y):
    return -y


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (
            lambda: odeint(lambda t, y: y * y, doubles(2), [0, 1]),
            gf.ConvergenceError,
            r"odeint: has reached only t = 0\.5, in \d+ steps, where no step is small",
        ),
        (
            lambda: odeint(lambda t, y: -1e6 * y, doubles(1), [-3, 1], max_steps=500),
            gf.ConvergenceError,
            r"only t = -2\.99\d+ in 500 steps.*stiff",
        ),
        (lambda: odeint(decay, math.nan, [0, 1]), gf.ConvergenceError, "only t = 0, "),
        (lambda: odeint(decay, 1.0, [0, 2, 1]), gf.Error, "each time must be finite and go on"),
        (lambda: odeint(decay, 1.0, [0, math.nan]), gf.Error, "each time must be finite"),
        (lambda: odeint(decay, 1.0, 3.0), gf.ShapeError, "times must be a real vector"),
        (lambda: odeint(decay, 1.0, []), gf.ShapeError, "times must be a real vector"),
        (lambda: odeint(decay, 1, [0, 1]), gf.DTypeError, "y0 must be float32, float64 or complex"),
        (
            lambda: odeint(lambda t, y: y[:1], gf.ones(2), [0, 1]),
            gf.ShapeError,
            r"odeint: the result must be float32\[2\], as in y0",
        ),
        (lambda: odeint(lambda t, y: gf.randn(()), 1.0, [0, 1]), gf.Error, "must neither draw"),
        (lambda: odeint(decay, 1.0, [0, 1], rtol=-1), gf.Error, "rtol and atol must be"),
        (lambda: odeint(decay, 1.0, [0, 1], max_steps=0), gf.Error, "max_steps must be positive"),
        (lambda: odeint(decay, 1.0, [0, 1], longest_step=0), gf.Error, "longest_step must be"),
    ],
)
def test_errors_name_their_cause(call, error, text):
    with pytest.raises(error, match=text):
        call()
