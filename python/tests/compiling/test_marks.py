import queue
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradfuse as gf
from gradfuse import compiler

X = gf.tensor([1.0, 2.0, 3.0])
OPAQUE = [compiler.allow_in_graph, compiler.nonstrict_trace, compiler.disable]


@pytest.fixture(params=["native", "reference", "eager", "check", lambda graph, *_: graph.run])
def compile(request):
    return lambda f, **options: gf.compile(f, backend=request.param, fullgraph=True, **options)


def noting(seen, fn=lambda x: x):
    def run(x):
        assert not compiler.is_compiling()
        seen.append(x.tolist())
        return fn(x)

    return run


def forward(f):
    """The sum of the gradient, by forward mode."""
    return lambda x: gf.jvp(f, (x,), (gf.ones_like(x),))[1]


@pytest.mark.parametrize("mark", OPAQUE)
@pytest.mark.parametrize("out_shapes", [None, gf.zeros_like])
def test_an_opaque_function_runs_once_a_call_on_real_tensors(compile, mark, out_shapes):
    seen = []
    opaque = mark(noting(seen, lambda x: gf.tensor(x.numpy()[::-1])), out_shapes=out_shapes)
    f = compile(lambda x: opaque(opaque(x + 1) * 2) - 1)
    assert [f(X).tolist(), f(-X).tolist()] == [[3, 5, 7], [-1, -3, -5]]
    assert seen == [[2, 3, 4], [8, 6, 4], [0, -1, -2], [-4, -2, 0]]
    assert f.stats().captures == 1
    assert opaque(X).tolist() == [3, 2, 1]


def test_only_out_shapes_keeps_sizes_symbolic():
    def captures(**options):
        twice = compiler.allow_in_graph(lambda x: gf.concat([x, x]), **options)
        f = gf.compile(gf.grad(lambda x: (twice(x) ** 2).sum()), dynamic=True)
        for size in (2, 3, 4):
            assert f(gf.ones(size)).tolist() == [4] * size
        return f.stats().captures

    assert captures(out_shapes=lambda x: gf.zeros(2 * x.size(0))) == 1
    assert captures() == 3


@pytest.mark.parametrize("derivative", [gf.grad, forward])
def test_derivatives_of_any_order_flow_through_a_pure_function(compile, derivative):
    cube = compiler.allow_in_graph(lambda x, n: (x**3 if x.item() > 0 else -x, n + 1))
    inside = outside = lambda x: cube(2 * x, gf.tensor(1))[0]
    outside = compile(outside)
    for expected in (24, 48, 48):
        inside, outside = derivative(inside), derivative(outside)
        assert [f(gf.tensor(1.0)).item() for f in (compile(inside), outside)] == [expected] * 2


def test_nonstrict_trace_takes_trees_and_gives_a_module_its_gradient():
    layer = gf.nn.Linear(3, 1)

    @compiler.nonstrict_trace
    def apply(model, inputs, *, scale):
        return {"y": model(inputs["x"]) * scale, "count": len(gf.parameters(model))}

    def loss(model):
        result = apply(model, {"x": X}, scale=2)
        return result["y"].sum() * result["count"]

    assert gf.compile(gf.grad(loss))(layer).weight.tolist() == [[4, 8, 12]]


def test_effects_keep_their_order_also_if_unused_and_a_pure_call_does_not_run(compile):
    seen = []
    log = compiler.disable(noting(seen))
    quiet = compiler.disable(noting(seen, lambda x: None), out_shapes=lambda x: None)
    pure = compiler.allow_in_graph(noting(seen), out_shapes=gf.zeros_like)
    inner = gf.compile(lambda x: [quiet(x + 1), log(x + 2)])

    @compile
    def f(x):
        quiet(x)
        inner(x)
        inner(x + 2)
        log(x + 5)
        quiet(x + 6)
        quiet(x + 6)
        pure(x + 100)

    for start in (0, 10):
        seen.clear()
        f(gf.tensor(start))
        assert seen == [start + i for i in (0, 1, 2, 3, 4, 5, 6, 6)]


@pytest.mark.parametrize("dynamic", [False, True])
def test_opaque_calls_work_in_loops_and_branches_and_no_backward_pass_repeats_them(
    compile, dynamic
):
    seen = []
    log = compiler.disable(noting(seen, lambda x: None), out_shapes=lambda x: None)
    square = compiler.allow_in_graph(lambda x: x * x, out_shapes=gf.zeros_like)

    def step(total, x):
        gf.cond(x > 1, lambda: log(x), lambda: None)
        return total + gf.checkpoint(lambda: (log(-x), square(x))[1])(), None

    def f(xs):
        return gf.scan(step, gf.zeros(()), xs)[0]

    for gradient in (
        gf.grad(compile(f, dynamic=dynamic)),
        compile(gf.grad(f), dynamic=dynamic),
        forward(f),
    ):
        seen.clear()
        assert gradient(X).sum().item() == 12
        assert seen == [-1, 2, -2, 3, -3]


def test_a_first_run_sees_the_calls_own_draws_variables_and_phase():
    seen = []
    v = gf.Variable(gf.zeros(2))
    log = compiler.disable(noting(seen, lambda x: gf.dropout(x, 1.0)))

    def f():
        v.assign(v + gf.rand(2))
        with gf.PhaseScope(gf.Phase.Eval):
            return gf.checkpoint(lambda: log(v + gf.rand(2)))()

    compiled = gf.compile(f)
    gf.manual_seed(3)
    results = [compiled().tolist(), compiled().tolist()]
    assert results == seen
    gf.manual_seed(3)
    v.assign(gf.zeros(2))
    assert [f().tolist(), f().tolist()] == results


def test_a_fallback_repeats_no_effect():
    seen = []
    log = compiler.disable(noting(seen))
    with pytest.warns(RuntimeWarning, match="runs eagerly"):
        gf.compile(lambda x: log(log(x) + log(x + 1).item()))(gf.tensor(1))
    assert seen == [1, 2, 3]


@pytest.mark.parametrize(("recursive", "captures"), [(True, 0), (False, 1)])
def test_a_recursive_disable_leaves_inner_functions_uncompiled(recursive, captures):
    inner = gf.compile(lambda x: x + 1)
    assert gf.compile(compiler.disable(lambda x: inner(x), recursive))(X).tolist() == [2, 3, 4]
    assert inner.stats().captures == captures


@pytest.mark.parametrize("mark", OPAQUE)
@pytest.mark.parametrize(
    ("later", "message"),
    [
        ([X[:2]], r"result 0 of .* must be float32\[3\], but got float32\[2\]"),
        ([X > 0], r"result 0 of .* must be float32\[3\], but got bool\[3\]"),
        ([X, X], "must return the same structure"),
    ],
)
def test_every_result_is_checked_in_each_call(mark, later, message):
    results = [later, [X]]
    f = gf.compile(mark(lambda x: results.pop()))
    f(X)
    with pytest.raises(gf.Error, match=message):
        f(X)


@pytest.mark.parametrize("mark", OPAQUE)
@pytest.mark.parametrize("out_shapes", [None, gf.zeros_like])
def test_a_gradient_for_what_it_closes_over_raises(mark, out_shapes):
    v, w = gf.Variable(2.0), gf.tensor(2.0)
    scaled = mark(lambda x: x * v * w, out_shapes=out_shapes)

    def gradient(f, source):
        with gf.GradientTape() as tape:
            tape.watch(w)
            y = f(X).sum() + source
        return tape.gradient(y, source)

    for source in (v, w):
        for attempt in (
            lambda s: gradient(gf.compile(scaled), s),
            lambda s: gf.compile(lambda: gradient(scaled, s))(),
        ):
            with pytest.raises(gf.AutodiffError, match="no derivative for what it closes over"):
                attempt(source)
    assert gf.compile(gradient)(scaled, gf.Variable(1.0)).item() == 1


@pytest.mark.parametrize("out_shapes", [None, lambda: None])
def test_it_may_not_touch_a_variable_that_its_call_assigns(out_shapes):
    v, own = gf.Variable(1.0), gf.Variable(0)

    def call_with(effect, rest=lambda: v.assign(v + 1)):
        gf.compile(lambda: (compiler.disable(effect, out_shapes=out_shapes)(), rest()))()

    for effect in (lambda: v.assign(5.0), lambda: [own.assign(7), print(v.item())][0]):
        with pytest.raises(compiler.GraphCaptureError, match="that the call around it assigns"):
            call_with(effect)
    with pytest.raises(compiler.GraphCaptureError, match="that the call around it reads"):
        call_with(lambda: v.assign(5.0), lambda: v + 1)
    assert (v.item(), own.item()) == (1, 0)
    call_with(lambda: own.assign(own + 1))
    assert (v.item(), own.item()) == (2, 1)


def test_disable_has_no_derivative_but_does_not_stop_others():
    same = compiler.disable(lambda x: x, reason="it logs")
    for derivative in (gf.grad, forward):
        with pytest.raises(gf.AutodiffError, match=r"\(it logs\) is disabled"):
            derivative(gf.compile(lambda x: same(x).sum()))(X)
        f = gf.compile(lambda x: [same(x), (x * same(x.detach())).sum()][1])
        assert derivative(f)(X).sum().item() == 6


@pytest.mark.parametrize("way", [gf.compile, lambda f: gf.compile(gf.checkpoint(f))])
def test_a_derivative_never_uses_a_later_value_of_a_variable(way):
    w = gf.Variable(2.0, trainable=False)
    f = way(compiler.allow_in_graph(lambda x: x * w))
    early = gf.vjp(f, X)[1]
    w.assign(5.0)
    assert gf.vjp(f, X)[1](X)[0].tolist() == [5, 10, 15]
    with pytest.raises(gf.AutodiffError, match="has been assigned since"):
        early(X)


def test_a_pure_call_sees_the_effects_before_it():
    v = gf.Variable(1.0, trainable=False)
    read = compiler.nested_compile_region(compiler.allow_in_graph(lambda x: x * v))
    write = compiler.disable(lambda: v.assign(v + 1))
    f = gf.compile(lambda x: (read(x), write(), read(x)))
    assert [[y[0].item() for y in f(X)[::2]] for _ in range(2)] == [[1, 2], [2, 3]]


def test_a_mark_in_a_body_keeps_its_locals_and_takes_any_self():
    class Logger:
        def __init__(self):
            self.seen = []

        @compiler.disable
        def log(self, x):
            self.seen.append(x.item())

        @compiler.assume_constant_result
        def count(self):
            return len(self.seen)

    logger = Logger()

    @gf.compile
    def f(x):
        for k in (2, 3):
            x = compiler.allow_in_graph(lambda y: y * k)(x)  # noqa: B023
        logger.log(x + logger.count())

    f(X[0]), f(X[0])
    assert logger.seen == [6, 6]


def test_calls_that_wait_for_each_other_raise():
    # A `Barrier` has attributes, which one thread would change while the other captures.
    a, b = ((gf.Variable(0), queue.SimpleQueue()) for _ in range(2))

    def call(own, arrived, other, awaited):
        def meet_and_assign():
            arrived.put(None)
            awaited.get(timeout=60)
            other.assign(5)

        touch = compiler.disable(meet_and_assign, out_shapes=lambda: None)
        gf.compile(lambda: (own.assign(1), touch()))()

    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(call, *a, *b), pool.submit(call, *b, *a)]
        errors = [run.exception() for run in runs]
    assert sum("waits for this one" in str(error) for error in errors) == 1


@pytest.mark.parametrize("way", [gf.compile, gf.checkpoint])
def test_disable_capture_never_drops_a_gradient(way):
    w = gf.Variable(2.0)

    def f(x, used):
        with compiler.disable_capture():
            k = w * 3
        return (x * (k if used else 1)).sum() + w

    function = way(f)
    assert gf.grad(lambda _: function(X, False))(w).item() == 1
    assert function(X, True).item() == 38
    with pytest.raises(gf.AutodiffError, match="no tape sees into disable_capture"):
        gf.grad(lambda _: function(X, True))(w)


V = gf.Variable(1.0)
MISTAKES = [
    (
        lambda x: compiler.allow_in_graph(gf.mul)(x, 2),
        "only tensors, but got a plain number as argument 1",
    ),
    (lambda x: compiler.allow_in_graph(lambda y: y.sum().item())(x), "a plain number as result"),
    (lambda x: compiler.allow_in_graph(lambda y: y + gf.rand(3))(x), "pure, but draws"),
    (lambda x: compiler.allow_in_graph(lambda: V.assign(2.0))(), "pure, but assigns"),
    (lambda x: compiler.allow_in_graph(lambda: x + 1)(), "got a tracer"),
    (lambda x: compiler.disable(lambda v: v.assign(2.0))(V), "an assignment would be lost"),
    (lambda x: compiler.disable(lambda items: items.append(1))([]), "but changed one"),
    (lambda x: compiler.disable(lambda: gf.rand(1))() + gf.rand(1), "the same generator"),
    (
        lambda x: gf.scan(lambda c, y: (c, compiler.disable(gf.sin)(y)), x, x),
        "needs out_shapes inside the body of scan",
    ),
    (lambda x: gf.vmap(compiler.allow_in_graph(gf.sin))(x), "vmap cannot map"),
    (lambda x: gf.vmap(ALREADY_CAPTURED)(x), "vmap cannot map"),
    (lambda x: compiler.disallow_in_graph(np.sort)(x), "sort is not allowed in a graph"),
    (lambda x: compiler.assume_constant_result(gf.sin)(x), "argument 0 is a tracer"),
    (
        lambda x: gf.grad(gf.checkpoint(lambda y: (y * compiler.disable(lambda: X)()).sum()))(x),
        "would have to compute its results again",
    ),
]
ALREADY_CAPTURED = gf.compile(compiler.allow_in_graph(gf.sin))
ALREADY_CAPTURED(X[0])


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(gf.Error, match=message):
        gf.compile(mistake)(X)
    assert V.item() == 1


def test_an_unused_function_is_skipped_and_must_return_nothing():
    seen = []
    log = compiler.unused(noting(seen, lambda x: None))

    def f(x):
        log(x)
        return (x * x).sum()

    assert gf.grad(gf.compile(f, fullgraph=True))(X).tolist() == gf.grad(f)(X).tolist()
    assert seen == [[1, 2, 3]]
    with pytest.raises(TypeError, match="must return nothing"):
        compiler.unused(gf.sin)(X)


def test_an_assumed_constant_lasts_until_reset():
    runs = []

    @compiler.assume_constant_result
    def scale(factor):
        runs.append(factor)
        return gf.ones(3) * factor * X.sum().item() * len(runs)

    f, g = (
        gf.compile(lambda x: x * scale(1), fullgraph=True),
        gf.compile(lambda x: scale(1) + scale(2)),
    )
    assert (f(X).tolist(), g(X).tolist(), runs) == ([6, 12, 18], [30] * 3, [1, 2])
    assert gf.grad(lambda x: f(x).sum())(X).tolist() == [6] * 3
    compiler.reset()
    assert (f(X).tolist(), f.stats().captures) == ([18, 36, 54], 2)
    scale(1)
    assert len(runs) == 4


def test_a_substitute_is_captured_in_place_of_its_original():
    def original(x, power=2):
        return gf.tensor(x.numpy() ** power)

    f = compiler.substitute_in_graph(original, lambda x, power=2: x**power)
    assert f(X).tolist() == gf.compile(f, fullgraph=True)(X).tolist() == [1, 4, 9]
    assert gf.grad(gf.compile(lambda x: f(x, power=3).sum()))(X).tolist() == [3, 12, 27]
    with pytest.raises(TypeError, match=r"signature of .*original, \(x, power=2\)"):
        compiler.substitute_in_graph(original)(lambda x, power=3: x)


def test_disable_capture_runs_compiled_functions_as_they_are():
    inner = gf.compile(lambda x: x * compiler.is_compiling())

    def f(x):
        with compiler.disable_capture():
            factor = inner(X).sum().item() + 2
            with pytest.raises(compiler.GraphCaptureError, match="tracer"):
                x + 1
        return x * factor * compiler.is_compiling()

    assert gf.compile(f, fullgraph=True)(X).tolist() == [2, 4, 6]
    with compiler.disable_capture():
        assert gf.grad(lambda x: gf.compile(gf.square)(x).sum())(X).tolist() == [2, 4, 6]
    assert (inner.stats().captures, inner(X).tolist()) == (0, [1, 2, 3])


def captures_for(tensors, **options):
    f = gf.compile(lambda x: x.mean(0), **options)
    for x in tensors:
        np.testing.assert_allclose(f(x), x.mean(0), 1e-6)
    return f.stats().captures


def test_marks_on_sizes_override_dynamic():
    plain = [gf.randn(size, 3) for size in (2, 4, 6, 8)]
    assert captures_for(plain) == 2
    assert captures_for([compiler.mark_dynamic(x, 0) for x in plain], dynamic=False) == 1
    assert captures_for([compiler.mark_static(x, -2) for x in plain], dynamic=True) == 4
    assert captures_for([plain[0], compiler.mark_static(plain[0])], dynamic=True) == 2
    assert captures_for([compiler.mark_dynamic(plain[1], 0, min=3, max=6), *plain[1:3]]) == 1
    assert captures_for([compiler.mark_dynamic(plain[1], 0, min=3, max=6), plain[0]]) == 2
    assert captures_for([compiler.mark_dynamic(plain[1], 0, min=3, max=6), plain[3]]) == 2
    assert gf.grad(lambda x: gf.compile(gf.sum)(compiler.mark_dynamic(x)))(X).tolist() == [1] * 3
    with pytest.raises(gf.ShapeError, match=r"axis 0 must be from 0 to 2, but got float32\[3\]"):
        compiler.mark_dynamic(X, max=2)
    with pytest.raises(gf.IndexError, match="mark_static"):
        compiler.mark_static(X, 1)
