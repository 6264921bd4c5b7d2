import re
from pathlib import Path

import pytest
from on_gpu import (
    DRIVER,
    assemble,
    assert_follows_the_cpu,
    assert_same,
    emulated,
    output_of,
    with_toolkit,
)

import gradfuse as gf


def pendulum(steps):
    def energy(state, gravity):
        def step(state, _):
            angle, speed = state
            return gf.stack([angle + 0.01 * speed, speed - 0.01 * gravity * gf.sin(angle)]), angle

        last, angles = gf.scan(step, state, None, length=steps)
        return last.square().sum() + angles.mean()

    return energy


def predators(end, **options):
    def total(start, rate):
        def slope(_, y):
            return gf.stack([rate * y[0] - y[0] * y[1], y[0] * y[1] - 1.5 * y[1]])

        times = gf.linspace(0, end, 3, dtype=start.dtype, device=start.device)
        return gf.solvers.odeint(slope, start, times, **options).sum()

    return total


def each(function):
    return gf.vmap(function, (0, None))


def ensemble(count):
    return 0.5 + gf.rand(count, 2, dtype=gf.float64), gf.tensor(1.2, dtype=gf.float64)


GRADIENTS = {
    "of each": lambda f: each(gf.grad(f, (0, 1))),
    "of the sum": lambda f: gf.value_and_grad(lambda x, w: each(f)(x, w).square().sum(), (0, 1)),
}


@pytest.mark.parametrize("way", GRADIENTS)
@pytest.mark.parametrize(
    "functions",
    [(pendulum(50), pendulum(500)), (predators(1), predators(12))],
    ids=["scan", "odeint"],
)
def test_the_gradient_of_4096_lanes_takes_few_launches_for_any_steps(functions, way, gpu):
    arguments, counts = ensemble(4096), set()
    for function in map(GRADIENTS[way], functions):
        compiled, moved = gf.compile(function, fullgraph=True), gf.nn.to(arguments, gpu)
        assert_same(compiled(*moved), function(*arguments), 1e-7)
        counts.add(sum(kernel.launches for kernel in compiled.explain(*moved).kernels))
    assert len(counts) == 1
    assert max(counts) <= 10


@emulated
def test_explain_counts_the_launches_that_the_driver_gets(gpu):
    compiled = gf.compile(GRADIENTS["of the sum"](predators(30)))
    arguments = gf.nn.to(ensemble(40), gpu)

    def launches():
        before = DRIVER.emulated_launches()
        compiled(*arguments)
        return DRIVER.emulated_launches() - before

    # The first call has to find out how many steps the lanes take.
    first, second = launches(), launches()
    assert second < first <= 10
    assert second == sum(kernel.launches for kernel in compiled.explain(*arguments).kernels)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: gf.jacfwd(each(f), 1),
        lambda f: gf.jacrev(each(f), 1),
        lambda f: gf.hessian(lambda x, w: each(f)(x, w).sum(), 1),
        lambda f: each(gf.hessian(f)),
        lambda f: lambda x, w: gf.vmap(each(f), (None, 0))(x, w * gf.arange(3, device=x.device)),
    ],
)
def test_lanes_stay_one_kernel_under_other_transforms(transform):
    short, long = (
        assert_follows_the_cpu(transform(pendulum(steps)), *ensemble(10), tolerance=1e-12)
        for steps in (70, 140)
    )
    assert short == long


def test_a_stiff_solver_factorises_in_its_lanes():
    function = each(gf.grad(predators(1, stiff=True, rtol=1e-5)))
    assert assert_follows_the_cpu(function, *ensemble(33), tolerance=1e-9) == 1


def test_each_lane_has_its_own_branches_iterations_and_draws():
    def walk(n):
        def step(state):
            n, count, x = state
            n = gf.cond(n % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, n)
            return n, count + 1, x + gf.rand(())

        return gf.while_loop(lambda state: state[0] > 1, step, (n, 0 * n, 0.0 * n))

    def walks(n):
        return gf.vmap(walk, randomness="different")(n)

    results = []
    for n in (gf.arange(1, 100), gf.arange(1, 100, device="cuda")):
        gf.manual_seed(1)
        results.insert(0, walks(n))
    assert_same(*results)


def test_lanes_read_long_inputs_and_large_tables():
    def filtered(signal, index, table):
        def step(mean, inputs):
            mean = 0.9 * mean + inputs[0] * table[inputs[1]]
            return mean, mean

        means = gf.scan(step, 0 * table[0], (signal.flip(0), index))[1]
        return gf.concat([means, means.amax(0, keepdim=True)]) - table[:1]

    arguments = gf.randn(35, 90), gf.randint(500, (90,)), gf.randn(500, 3)
    assert assert_follows_the_cpu(gf.vmap(filtered, (0, None, None)), *arguments) == 1


def test_a_failure_in_one_lane_raises(gpu):
    def chase(start, links):
        return gf.while_loop(lambda i: i != 0, lambda i: links[i], start)

    with pytest.raises(gf.IndexError, match="but got 7"):
        each(chase)(gf.arange(3, device=gpu), gf.tensor([0, 0, 7], device=gpu))
    with pytest.raises(gf.ConvergenceError, match="odeint"):
        each(predators(12, max_steps=5))(*gf.nn.to(ensemble(3), gpu))


def test_a_small_loop_with_no_vmap_is_not_launched_step_by_step():
    counts = {
        assert_follows_the_cpu(gf.grad(pendulum(steps)), gf.ones(2), gf.tensor(2.0))
        for steps in (100, 200)
    }
    assert len(counts) == 1


def test_the_cpu_steers_loops_on_large_tensors():
    def recurrent(w, xs):
        return gf.scan(lambda h, x: (gf.tanh(h @ w + x), h), xs[0], xs)[1].square().sum()

    def doubled(x):
        def step(x):
            return gf.cond(x[0] > 1, lambda x: 2 * x, lambda x: x + x.square().mean(), x)

        return gf.while_loop(lambda x: x.sum() < 1e4, step, x).square().sum()

    def filled(table):
        def step(table, i):
            return gf.index_put(table, (i,), 2 * table[i - 1]), None

        return gf.scan(step, table, gf.arange(1, 6, device=table.device))[0]

    assert_follows_the_cpu(
        gf.grad(recurrent), gf.randn(20, 20) / 5, gf.randn(5, 8, 20), tolerance=1e-5
    )
    assert_follows_the_cpu(gf.grad(doubled), gf.rand(300), tolerance=1e-5)
    assert_follows_the_cpu(filled, gf.randn(6, 100))


@emulated
@with_toolkit
def test_no_kernel_of_the_race_spills_registers(tmp_path):
    code = """
from measure import ENGINES, WORKLOADS, each
from on_gpu import RACES
on = ENGINES["gradfuse"]("cuda")
for name in RACES:
    function, arrays = WORKLOADS[name](on, 1)
    on.prepare(function)(*each(on.load, arrays))
"""
    folder = Path(__file__).parents[2] / "bench/race"
    code = f"import sys; sys.path.insert(0, {str(folder)!r}){code}"
    assert output_of(code, EMULATED_CUDA_PTX=str(tmp_path)) == ""
    reports = "".join(report.stderr for report in assemble(tmp_path.iterdir()))
    assert set(re.findall(r"(\d+) bytes spill", reports)) == {"0"}


def test_a_length_that_changes_keeps_the_loop_in_one_kernel(gpu):
    def last(signal):
        return gf.scan(lambda state, x: (gf.sin(state + x), None), signal[0], signal)[0]

    function = gf.vmap(gf.grad(last))
    compiled = gf.compile(lambda signals: function(signals) * signals, fullgraph=True)
    for shape in ((4, 20), (4, 30), (5, 40), (6, 40), (7, 20)):
        signals = gf.rand(*shape)
        assert_same(compiled(signals.to(gpu)), function(signals) * signals, 1e-5)
        assert sum(kernel.launches for kernel in compiled.explain(signals.to(gpu)).kernels) <= 2
    assert compiled.stats().captures == 4


def test_a_symbolic_size_of_the_state_keeps_the_loop_in_one_kernel(gpu):
    compiled = gf.compile(each(gf.grad(pendulum(50))), dynamic=True)
    for count in (8, 9):
        kernels = compiled.explain(*gf.nn.to(ensemble(count), gpu)).kernels
        assert sum(kernel.launches for kernel in kernels) == 1
    assert compiled.stats().captures == 1
