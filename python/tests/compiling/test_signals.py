"""A signal reaches its Python handler in the middle of a long call."""

import contextlib
import signal

import pytest

import gradfuse as gf


@contextlib.contextmanager
def ticking(handler):
    """The timer counts processor time, so it goes off while the work runs."""
    before = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.3, 0.3)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def endless_if_positive(x):
    return gf.while_loop(lambda c: c.sum() > 0, lambda c: c + 1, x)


def scan_over_rows(x):
    weight = gf.eye(64)
    return gf.scan(lambda c, _: (gf.tanh(c @ weight), None), x.expand(256, 64), length=1 << 40)[0]


def loop_of_regions(x):
    step = gf.compiler.nested_compile_region(lambda c: c + 1)
    return gf.while_loop(lambda c: c.sum() > 0, step, x)


def one_long_kernel(x):
    steps = gf.arange(1 << 20) * x
    return gf.sin(steps[:, None] * steps).sum(1)


@pytest.mark.parametrize(
    "work",
    [
        endless_if_positive,
        gf.compile(endless_if_positive, backend="reference"),
        *map(gf.compile, [endless_if_positive, scan_over_rows, loop_of_regions, one_long_kernel]),
    ],
    ids=["eager", "reference", "while", "scan", "regions", "kernel"],
)
def test_the_handler_of_ctrl_c_stops_a_call(work):
    with pytest.raises(KeyboardInterrupt), ticking(signal.default_int_handler):
        work(gf.ones(1))
    assert (gf.ones(1 << 20) + 1).sum().item() == 1 << 21


def test_a_handler_sees_the_old_values_and_the_call_goes_on_until_it_raises():
    weight = gf.Variable(gf.zeros(1 << 15))
    seen = []

    @gf.compile
    def step(x):
        weight.assign(weight + endless_if_positive(x))

    def handler(*_):
        seen.append(gf.clone(weight))
        if len(seen) == 3:
            raise TimeoutError

    step(-gf.ones(1))
    with pytest.raises(TimeoutError), ticking(handler):
        step(gf.ones(1))
    step(-gf.ones(1))
    assert [set(each.tolist()) for each in (*seen, weight)] == [{-1}, {-1}, {-1}, {-2}]


def test_an_update_before_long_work_leaves_the_call_stoppable():
    weight = gf.Variable(gf.zeros(1 << 15))

    @gf.compile
    def step(x):
        weight.assign(weight + 1)
        return one_long_kernel(x * weight[0])

    with pytest.raises(KeyboardInterrupt), ticking(signal.default_int_handler):
        step(gf.ones(1))
    assert set(weight.tolist()) == {0}
