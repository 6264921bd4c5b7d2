import numpy as np
import pytest

import gradfuse as gf

WAYS = {
    "eager": lambda f: f,
    "compiled": lambda f: gf.compile(f, fullgraph=True),
    "symbolic": lambda f: gf.compile(f, fullgraph=True, dynamic=True),
    "reference": lambda f: gf.compile(f, fullgraph=True, backend="reference"),
}


@pytest.fixture(params=WAYS)
def way(request):
    return WAYS[request.param]


def doubles(*shape):
    return gf.randn(shape, dtype=gf.float64, generator=gf.Generator(sum(shape)))


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_and_its_gradient_follow_the_plain_loop(way, reverse):
    def cell(w, h, x):
        h = gf.tanh(gf.linear(gf.concat([h["h"], x], 1), w["w"], w["b"])) * w["w"].sum().cos()
        return {"h": h}, (h.sum(), h.argmax())

    def scanned(w, h, xs):
        last, (sums, _) = gf.scan(lambda c, x: cell(w, c, x), {"h": h}, xs, reverse=reverse)
        return last["h"].sum() + (sums * gf.arange(xs.size(0))).sum()

    def plain(w, h, xs):
        carry, total = {"h": h}, 0
        for i in range(len(xs))[:: -1 if reverse else 1]:
            carry, (y, _) = cell(w, carry, xs[i])
            total = total + y * i
        return carry["h"].sum() + total

    both = way(gf.value_and_grad(scanned, (0, 1, 2)))
    for steps, batch in ((5, 2), (4, 3), (1, 2), (0, 2)):
        inputs = (
            {"w": doubles(4, 7), "b": doubles(4)},
            doubles(batch, 4),
            doubles(steps, batch, 3),
        )
        found, expected = both(*inputs), gf.value_and_grad(plain, (0, 1, 2))(*inputs)
        gf.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, 1e-10, 1e-12) or a, found, expected
        )


def test_a_carry_becomes_active_through_others(way):
    def f(x):
        zero = gf.zeros_like(x)
        return gf.scan(
            lambda c, _: ((c[1] * 2, c[2] * c[2], x), None), (zero, zero, zero), length=3
        )[0][0]

    assert way(gf.grad(f))(gf.tensor(3.0)).item() == 12
    assert way(lambda x: gf.jvp(f, (x,), (1.0,))[1])(gf.tensor(3.0)).item() == 12


def test_assignments_act_each_step_and_only_on_the_branch_taken(way):
    count, total = gf.Variable(0), gf.Variable(0.0)

    def step(_, x):
        count.assign(count + 1)
        gf.cond(x > 0, lambda: total.assign(total * 2 + x), lambda: None)
        return None, total.value()

    run = way(lambda xs: gf.scan(step, None, xs)[1])
    assert run(gf.tensor([1.0, -5, 3])).tolist() == [1, 1, 5]
    assert run(gf.tensor([-1.0, 1, -1])).tolist() == [5, 11, 11]
    way(lambda: gf.while_loop(lambda _: count < 9, lambda _: count.assign(count + 1), None))()
    assert (count.item(), total.item()) == (9, 11)


def test_a_variables_gradient_sums_over_the_reads_of_all_steps(way):
    v = gf.Variable(1.0)

    def step(total, _):
        total = total + v * v
        v.assign(v + 1)
        return total, None

    def gradient():
        with gf.GradientTape() as tape:
            total = gf.scan(step, gf.zeros(()), length=3)[0]
        return tape.gradient(total, v)

    assert (way(gradient)().item(), v.item()) == (2 + 4 + 6, 4)


def test_a_loop_that_raises_changes_no_variable(way):
    v = gf.Variable(0.0)

    def step(_, i):
        v.assign(v + gf.ones(2)[i])
        return None, None

    with pytest.raises(IndexError, match="but got 2"):
        way(lambda xs: gf.scan(step, None, xs))(gf.arange(3))
    assert v.item() == 0


def test_nothing_that_can_raise_runs_before_its_guard(way):
    table = gf.arange(3.0)

    def f(i):
        looped = gf.while_loop(lambda c: c + i < 3, lambda c: c + table[i] + 9, gf.zeros(()))
        return looped + gf.cond(i < 3, lambda: table[i], lambda: gf.tensor(-1.0))

    assert [way(f)(gf.tensor(i)).item() for i in (1, 7)] == [11, -1]
    assert way(gf.vmap(f))(gf.tensor([7, 1, 2, 99])).tolist() == [-1, 11, 13, -1]
    assert way(gf.vmap(f))(gf.tensor([7, 8])).tolist() == [-1, -1]


def test_an_untaken_branch_gives_no_gradient_under_vmap(way):
    def total(w, xs):
        return gf.vmap(lambda x: gf.cond(x > 0, lambda: (w * x).sqrt(), lambda: w * x))(xs).sum()

    dw, dx = way(gf.grad(total, (0, 1)))(gf.tensor(1.0), gf.tensor([-3.0, 4, 0]))
    assert (dw.item(), dx.tolist()) == (-2, [1, 0.25, 1])


def doubling(x, max_steps=None):
    return gf.while_loop(lambda c: c < 20, lambda c: c * x, x, max_steps=max_steps)


def test_while_loop_has_both_modes_with_and_without_a_bound(way):
    xs = gf.tensor([2.0, 3, 25])
    slopes = [5 * 2**4, 3 * 3**2, 1]
    assert way(gf.vmap(doubling))(xs).tolist() == [32, 27, 25]
    assert way(gf.vmap(gf.jacfwd(doubling)))(xs).tolist() == slopes
    assert way(gf.vmap(gf.grad(lambda x: doubling(x, 9))))(xs).tolist() == slopes
    assert way(gf.grad(lambda v: gf.vmap(lambda x: doubling(x, 9))(v).sum()))(xs).tolist() == slopes
    assert way(lambda x: doubling(x, 2))(xs[0]).item() == 8
    assert way(gf.vmap(gf.grad(doubling)))(xs).tolist() == slopes
    assert way(gf.grad(lambda v: gf.vmap(doubling)(v).sum()))(xs).tolist() == slopes


def test_each_step_draws_other_numbers_and_a_seed_fixes_them(way):
    def draws():
        def step(_, x):
            return None, (gf.rand(2), gf.cond(x >= 0, lambda: gf.rand(2), lambda: gf.zeros(2)))

        return gf.concat([*gf.scan(step, None, gf.arange(3))[1], gf.rand(1, 2)]).flatten()

    gf.manual_seed(5)
    expected = [draws().tolist(), draws().tolist()]
    assert len({*expected[0], *expected[1]}) == 28
    gf.manual_seed(5)
    run = way(draws)
    assert [run().tolist(), run().tolist()] == expected


def test_a_backward_pass_uses_the_draws_of_its_loop(way):
    def f(x):
        return gf.scan(lambda c, _: (gf.dropout(c, 0.2), None), x, length=4)[0].sum()

    value, gradient = way(gf.value_and_grad(f))(gf.ones(64))
    assert 0 < value.item() == gradient.sum().item()


def test_a_body_runs_afresh_in_each_call_outside_compile():
    factor = [2]
    results = []
    for factor[0] in (2, 3):
        results.append(gf.scan(lambda c, _: (c * factor[0], None), gf.ones(()), length=2)[0].item())
    assert results == [4, 9]


def test_a_carry_that_nothing_uses_adds_no_nan(way):
    def root(w):
        def newton(carry):
            better = (carry[0] + w / carry[0]) / 2
            return better, (better - carry[0]).square().sqrt()

        return gf.while_loop(lambda c: c[1] > 1e-9, newton, (w, gf.ones(())), max_steps=30)[0]

    def with_constant(w):
        same, zero = gf.scan(lambda c, x: (c, x * 2), w, gf.zeros(2))
        return same + zero.sqrt().sum()

    assert way(gf.grad(root))(gf.tensor(4.0)).item() == 0.25
    assert way(gf.jacfwd(with_constant))(gf.tensor(4.0)).item() == 1


def test_a_condition_needs_no_derivative(way):
    gradient = gf.grad(
        lambda w: w * gf.while_loop(lambda c: c + w < 5, lambda c: c + 1, gf.zeros(()))
    )
    assert way(gradient)(gf.tensor(1.0)).item() == 4


def test_a_narrow_gradient_is_summed_wide(way):
    gradient = gf.grad(lambda w: gf.scan(lambda c, _: (c + w, None), w * 0, length=1000)[0])
    assert way(gradient)(gf.ones((), dtype=gf.bfloat16)).item() == 1000


def test_a_module_keeps_its_parameters_and_only_an_operand_can_be_assigned(way):
    model = gf.nn.Linear(1, 1)
    model.weight.assign(gf.ones(1, 1))
    model.bias.assign(gf.ones(1))

    def size(m):
        return sum(p.square().sum() for p in gf.parameters(m))

    def f(m, sgd):
        gf.cond(size(m) > 0, lambda o: o.step([gf.ones(1, 1), gf.ones(1)]), lambda o: None, sgd)
        return gf.scan(lambda c, _: (c, gf.grad(size)(c).bias + size(c)), m, length=1)[1]

    assert way(f)(model, gf.optim.SGD(gf.parameters(model), lr=2)).tolist() == [[0]]
    assert model.bias.item() == -1
    with pytest.raises(gf.Error, match="an assignment would be lost"):
        way(lambda m: gf.scan(lambda c, _: (c, c.bias.assign(c.bias + 1)), m, length=1))(model)


X = gf.ones(2)
MISTAKES = [
    (
        lambda: gf.scan(lambda c, _: ({"h": c["h"][:1]}, None), {"h": X}, length=2),
        r"scan: carry h must be float32\[2\], as in the first one, but got float32\[1\]",
    ),
    (
        lambda: gf.scan(lambda c, _: (c.to(gf.int64), None), X, length=2),
        "scan: the carry must be float32",
    ),
    (
        lambda: gf.scan(lambda c, _: ([c], None), X, length=2),
        "scan: the carry must be like the first one",
    ),
    (
        lambda: gf.scan(lambda c, _: (c, None), (X, {"n": 0}), length=2),
        "scan: carry 1.n must be a tensor",
    ),
    (lambda: gf.scan(lambda c, _: c, X, length=2), "scan: the function must return a pair"),
    (lambda: gf.scan(lambda c, x: (c, x), X, [X, gf.ones(3)]), "scan: xs 1 must have 2 slices"),
    (lambda: gf.scan(lambda c, x: (c, x), X), "scan: needs xs or a length"),
    (
        lambda: gf.scan(lambda c, x: (c if x > 0 else -c, x), X, X),
        "the body of scan runs once, on tracers",
    ),
    (
        lambda: gf.while_loop(lambda c: c > 0, lambda c: c, X),
        r"while_loop: the condition must be a 0-d bool, but got bool\[2\]",
    ),
    (
        lambda: gf.while_loop(lambda c: c < 3, lambda c: c + 1, 0),
        "while_loop: the carry must be a tensor",
    ),
    (lambda: gf.cond(X[0], lambda: X, lambda: X), "cond: the predicate must be a 0-d bool"),
    (
        lambda: gf.cond(True, lambda: {"k": 1}, lambda: {"k": 2}),
        "cond: .* which is 1 at k, but got 2 at k",
    ),
    (
        lambda: gf.cond(True, lambda: (X, X), lambda: (X, X[0])),
        r"cond: false branch's result 1 must be float32\[2\]",
    ),
    (
        lambda: gf.cond(True, lambda x: x * x[0].item(), lambda x: x, X),
        "a branch of cond runs once",
    ),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_a_mistake_is_named(way, mistake, message):
    with pytest.raises(gf.Error, match=message):
        way(mistake)()
