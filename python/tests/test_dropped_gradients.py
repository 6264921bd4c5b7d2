"""A gradient is right or raises, wherever a differentiated value goes."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest

import gradfuse as gf

Function = Callable[[Any], gf.Tensor]
Elsewhere = Callable[[Callable[[], Any]], Any]


def on_tape(f: Function, w: Any) -> Any:
    with gf.GradientTape() as tape:
        tape.watch(w)
        y = f(w)
    return tape.gradient(y, w)


DERIVATIVES: dict[str, Callable[[Function, Any], Any]] = {
    "grad": lambda f, w: gf.grad(f)(w),
    "jvp": lambda f, w: gf.jvp(f, (w,), (gf.ones_like(w),))[1],
    "vjp": lambda f, w: gf.vjp(f, w)[1](gf.tensor(1.0))[0],
    "jacrev": lambda f, w: gf.jacrev(f)(w),
    "tape": on_tape,
}
each_derivative = pytest.mark.parametrize("derive", DERIVATIVES.values(), ids=DERIVATIVES.keys())
each_source = pytest.mark.parametrize("source", [gf.tensor, gf.Variable])

CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "math": math.exp,
    "float": float,
    "asarray": np.asarray,
    "array of a list": lambda w: np.array([w, w]),
    "dlpack": np.from_dlpack,
    "from_dlpack": gf.from_dlpack,
    "tensor": gf.tensor,
    "tensor of a list": lambda w: gf.tensor([w, w]),
    "derived": lambda w: float(w * 2),
}


@each_derivative
@each_source
@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS.keys())
def test_an_implicit_conversion_raises(derive: Any, source: Any, convert: Any) -> None:
    with pytest.raises(gf.AutodiffError, match=r"item\(\), numpy\(\) or detach\(\)"):
        derive(lambda w: (convert(w), w * w)[1], source(2.0))


@pytest.mark.filterwarnings("ignore:.*runs eagerly")
def test_an_implicit_conversion_raises_inside_and_around_compile() -> None:
    def f(w: gf.Tensor) -> gf.Tensor:
        return w * math.exp(w)

    for derivative in (gf.compile(gf.grad(f)), gf.grad(gf.compile(f))):
        for _ in range(2):
            with pytest.raises(gf.AutodiffError, match="would cut its gradient"):
                derivative(gf.tensor(2.0))


def test_a_copy_in_a_compiled_function_keeps_the_gradient() -> None:
    assert gf.grad(gf.compile(lambda w: w * gf.tensor(w + 1)))(gf.tensor(2.0)).item() == 5


@each_derivative
@each_source
def test_the_explicit_ways_out_cut_the_gradient(derive: Any, source: Any) -> None:
    other = gf.tensor(2.0)

    def f(w: Any) -> Any:
        return w * (w.item() + float(w.numpy()) + float(w.detach()) + int(w) + float(other))

    assert derive(f, source(2.0)).item() == 10


def test_a_value_converts_once_its_tape_has_stopped_or_paused() -> None:
    w = gf.Variable(2.0)
    with gf.GradientTape() as tape:
        loss = w * w
        with tape.paused():
            assert float(loss) == 4
    assert (float(loss), float(w)) == (4, 2)


@pytest.fixture
def elsewhere() -> Iterator[Elsewhere]:
    with ThreadPoolExecutor(1) as pool:
        yield lambda work: pool.submit(work).result()


WORK: dict[str, Callable[[Any, Elsewhere], Any]] = {
    "term": lambda w, run: w * w + run(lambda: w * 3),
    "whole": lambda w, run: run(lambda: gf.exp(w * 3).sum()),
    "of a result": lambda w, run: (lambda y: run(lambda: gf.softplus(y)) * 2)(w * w),
    "compiled": lambda w, run: w + run(lambda: gf.compile(lambda x: x * 3)(w)),
    "into a call": lambda w, run: gf.compile(lambda a, b: a * b)(w, run(lambda: w * 3)),
    "gradient": lambda w, run: w + run(lambda: gf.grad(lambda x: x * x * w)(gf.tensor(1.0))),
}


@each_derivative
@each_source
@pytest.mark.parametrize("work", WORK.values(), ids=WORK.keys())
def test_work_on_another_thread_raises(
    derive: Any, source: Any, work: Any, elsewhere: Elsewhere
) -> None:
    with pytest.raises(gf.AutodiffError, match="another thread computed"):
        derive(lambda w: work(w, elsewhere), source(1.0))


def test_a_compiled_gradient_notices_a_variable_on_another_thread(elsewhere: Elsewhere) -> None:
    w = gf.Variable(1.0)
    with pytest.raises(gf.AutodiffError, match="another thread computed"):
        gf.compile(lambda: gf.grad(lambda _: w * w + elsewhere(lambda: w * 3))(w))()


def test_a_tensor_that_was_watched_before_the_tape_began_is_noticed(elsewhere: Elsewhere) -> None:
    w, tape = gf.tensor(1.0), gf.GradientTape()
    tape.watch(w)
    with tape:
        y = w + elsewhere(lambda: w * 3)
    with pytest.raises(gf.AutodiffError, match="another thread computed"):
        tape.gradient(y, w)


def test_another_thread_cannot_convert_a_differentiated_tensor(elsewhere: Elsewhere) -> None:
    with pytest.raises(gf.AutodiffError, match="would cut its gradient"):
        gf.grad(lambda w: w * elsewhere(lambda: math.exp(w * 2)))(gf.tensor(1.0))


@each_derivative
@each_source
def test_work_that_no_gradient_passes_may_be_anywhere(
    derive: Any, source: Any, elsewhere: Elsewhere
) -> None:
    frozen = gf.Variable(2.0, trainable=False)

    def f(w: Any) -> Any:
        unused = elsewhere(lambda: w * 5) * w
        constants = elsewhere(lambda: (w * 3).detach() + frozen + (w > 0))
        return w * (constants + unused.detach())

    assert derive(f, source(1.0)).item() == 11


def test_another_thread_may_evaluate_and_train_the_same_variable(elsewhere: Elsewhere) -> None:
    w = gf.Variable(3.0)
    with gf.GradientTape() as tape:
        loss = w * w
        assert elsewhere(lambda: (float(w * 2), float(np.asarray(w)))) == (6, 3)
        assert elsewhere(lambda: gf.grad(lambda v: v * v * v)(w).item()) == 27
        earlier = elsewhere(lambda: w * 2)
    assert tape.gradient(loss, w).item() == 6
    # To a later tape it is a constant, as it would be if this thread had computed it.
    assert on_tape(lambda v: v * earlier, w).item() == 6


def test_more_tapes_than_marks_still_notice(elsewhere: Elsewhere) -> None:
    tapes = [gf.GradientTape(watch_variables=False).__enter__() for _ in range(70)]
    try:
        assert gf.grad(lambda w: w * w)(gf.tensor(3.0)).item() == 6
        with pytest.raises(gf.AutodiffError, match="another thread computed"):
            gf.grad(lambda w: w + elsewhere(lambda: w * 3))(gf.tensor(1.0))
    finally:
        for tape in tapes:
            tape.__exit__(None, None, None)


@gf.custom_vjp
def shifted(w: gf.Tensor) -> gf.Tensor:
    return w


shifted.defvjp(lambda w: (w, None), lambda _, g: (g + 1,))


def through_scan(w: gf.Tensor, x: gf.Tensor) -> Any:
    return gf.scan(lambda c, _: (shifted(c * w), None), x, None, length=2)[0]


BRANCHES: dict[str, Callable[[gf.Tensor, gf.Tensor], Any]] = {
    "custom rule": lambda w, x: shifted(w * x),
    "infinite slope": lambda w, x: gf.sqrt(w * x - 1),
    "product": lambda w, x: shifted(gf.matmul(x.expand(1, 2), w.expand(2, 2))).sum(),
    "infinite factor": lambda w, x: gf.matmul(w.expand(2, 2), (x * math.inf).expand(2, 1)).sum(),
    "convolution": lambda w, x: shifted(gf.conv1d(x.expand(1, 1, 3), w.expand(1, 1, 2))).sum(),
    "gather": lambda w, x: shifted(w.expand(3)[x.to(gf.int64)]),
    "scan": through_scan,
    "checkpoint": lambda w, x: gf.checkpoint(lambda: shifted(w * x))(),
    "cond": lambda w, x: gf.cond(x > 1, lambda: shifted(w * x), lambda: shifted(w + x)),
    "shared cond": lambda w, x: gf.cond(w > 0, lambda: shifted(w * x), lambda: x),
    "region": gf.compiler.nested_compile_region(lambda w, x: shifted(w * x)),
}


@pytest.mark.parametrize("wrap", [lambda f: f, gf.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("branch", BRANCHES.values(), ids=BRANCHES.keys())
def test_an_untaken_lane_adds_nothing(branch: Any, wrap: Any) -> None:
    def lane(w: gf.Tensor, x: gf.Tensor) -> Any:
        return gf.cond(x > 0, lambda: branch(w, x), lambda: x * 0)

    w, xs = gf.tensor(1.0), gf.tensor([-1.0, 1.0, -1.0, 2.0, -3.0])
    together = wrap(gf.grad(lambda w, xs: gf.vmap(lambda x: lane(w, x))(xs).sum(), (0, 1)))(w, xs)
    apart = [gf.grad(lane, (0, 1))(w, x) for x in xs]
    assert together[0].item() == sum(each[0].item() for each in apart)
    assert together[1].tolist() == [each[1].item() for each in apart]


@pytest.mark.parametrize("shape", [(0, 2), (1, 1), (2, 3), (3, 4)])
def test_untaken_lanes_add_nothing_to_a_second_derivative_of_any_batch(shape: Any) -> None:
    def lane(w: gf.Tensor, x: gf.Tensor) -> Any:
        def branch() -> gf.Tensor:
            return (shifted(gf.matmul(x.expand(1, 2), w.expand(2, 2))) ** 3).sum()

        return gf.cond(x > 0, branch, lambda: x * w)

    def second(f: Any) -> Any:
        return gf.grad(gf.grad(f))

    w, xs = gf.tensor(1.0), gf.arange(-2.0, math.prod(shape) - 2).reshape(shape)
    wanted = sum(second(lane)(w, x).item() for x in xs.flatten())
    nested = second(lambda w, xs: gf.vmap(gf.vmap(lambda x: lane(w, x)))(xs).sum())
    flat = second(lambda w, xs: gf.vmap(lambda x: lane(w, x))(xs.flatten()).sum())
    for f in (nested, flat):
        assert f(w, xs).item() == gf.compile(f, dynamic=True)(w, xs).item() == wanted


def test_a_finished_lane_adds_nothing() -> None:
    def lane(w: gf.Tensor, x: gf.Tensor) -> Any:
        return gf.while_loop(lambda c: c < 8, lambda c: shifted(c * w), x, max_steps=5)

    w, xs = gf.tensor(2.0), gf.tensor([1.0, 4.0, 9.0])
    together = gf.grad(lambda w: gf.vmap(lambda x: lane(w, x))(xs).sum())(w)
    assert together.item() == sum(gf.grad(lane)(w, x).item() for x in xs)


READS: dict[str, Function] = {
    "item": lambda x: gf.tensor(math.lgamma(x.item())),
    "numpy": lambda x: gf.tensor(np.exp(x.numpy())),
    "tolist": lambda x: x * (x * 2).tolist(),
    "term": lambda x: x + gf.exp(gf.tensor(x.item())),
    "option": lambda x: gf.leaky_relu(-x, x.item()),
}


@pytest.mark.parametrize("mark", [gf.compiler.allow_in_graph, gf.compiler.nonstrict_trace])
@pytest.mark.parametrize("read", READS.values(), ids=READS.keys())
def test_an_opaque_function_that_reads_values_has_no_derivative(mark: Any, read: Function) -> None:
    f, x = mark(read), gf.tensor(3.0)
    assert gf.compile(f)(x).item() == read(x).item()
    for derivative in (
        gf.grad(f),
        gf.compile(gf.grad(f)),
        gf.grad(gf.compile(f)),
        gf.compile(lambda x: gf.jvp(f, (x,), (x,))[1]),
    ):
        with pytest.raises(gf.AutodiffError, match="custom_vjp"):
            derivative(x)


def test_an_opaque_function_may_read_what_needs_no_derivative() -> None:
    f = gf.compiler.allow_in_graph(lambda x, k: x * k.item() * x.detach().item())
    assert gf.compile(gf.grad(f))(gf.tensor(3.0), gf.tensor(2.0)).item() == 6


def test_an_opaque_function_may_log_its_result() -> None:
    seen = []

    def logged(x: gf.Tensor) -> gf.Tensor:
        y = 2 * x * x
        seen.append((y * 100).item())
        return y

    assert gf.compile(gf.grad(gf.compiler.allow_in_graph(logged)))(gf.tensor(3.0)).item() == 12
    assert set(seen) == {1800}


def test_custom_vjp_gives_such_a_function_its_derivative() -> None:
    opaque = gf.compiler.allow_in_graph(READS["numpy"], out_shapes=gf.zeros_like)
    f = gf.custom_vjp(opaque)
    f.defvjp(lambda x: (opaque(x), x), lambda x, g: (g * opaque(x),))
    assert gf.compile(gf.grad(f))(gf.tensor(1.0)).item() == pytest.approx(math.e)
