import math

import numpy as np
import pytest

import gradfuse as gf

X = gf.tensor([1.0, 2.0])


def test_vjp_and_jvp_take_trees_and_set_aux_aside():
    def f(a, b):
        return {"y": a["x"] * b, "n": b.to(gf.int64)}, "aux"

    value, pullback, aux = gf.vjp(f, {"x": X}, 3.0, has_aux=True)
    for _ in range(2):
        da, db = pullback({"y": X, "n": value["n"]})
        assert (da["x"].tolist(), db.item(), aux) == ([3, 6], 5, "aux")
    _, tangent, aux = gf.jvp(f, ({"x": X}, 3.0), ({"x": X}, 1.0), has_aux=True)
    assert (tangent["y"].tolist(), tangent["n"].item(), aux) == ([4, 8], 0, "aux")


def test_a_module_has_tangents_and_can_be_shared_by_lanes():
    layer = gf.nn.Linear(2, 1)
    ones = gf.tree.map(gf.ones_like, layer)
    assert gf.jvp(lambda m: m(X), (layer,), (ones,))[1].tolist() == [4]
    each = gf.vmap(gf.grad(lambda m, x: m(x).sum()), (None, 0))(layer, gf.stack([X, 2 * X]))
    assert each.weight.tolist() == [[[1, 2]], [[2, 4]]]


def test_jacobians_have_the_results_axes_first():
    def f(x):
        return gf.outer(x, x)[:1] * 3

    for jacobian in (gf.jacrev, gf.jacfwd):
        assert jacobian(f)(X).tolist() == [[[6, 0], [6, 3]]]
        assert jacobian(f)(gf.ones(0)).shape == (0, 0, 0)
    assert gf.hessian(lambda x: x[0] ** 3 * x[1])(X).tolist() == [[12, 3], [3, 0]]


def test_a_warm_hessian_of_a_compiled_function_captures_and_compiles_nothing():
    f = gf.compile(lambda x: (gf.tanh(x) * x).sum())
    first = gf.hessian(f)(X)
    before = f.stats()
    assert gf.hessian(f)(X).tolist() == first.tolist()
    assert (f.stats().captures, f.stats().kernels) == (1, before.kernels)


def test_jacobians_use_one_draw_for_every_direction_and_assign_once():
    calls = gf.Variable(0)

    def f(x):
        calls.assign(calls + 1)
        return gf.rand(()) * x

    for jacobian in (gf.jacrev, gf.jacfwd):
        (a, _), (_, b) = jacobian(f)(X).tolist()
        assert a == b
    gf.check_grads(f, (X,), 2)
    assert calls.item() == 3


def test_check_grads_finds_a_wrong_second_derivative():
    def f(x):
        return x * x.detach() * 2 - x.detach() ** 2

    with pytest.raises(gf.AutodiffError, match="but forward mode gives"):
        gf.check_grads(lambda x: x * x.detach(), (X,), 1)
    gf.check_grads(f, (X,), 1)
    with pytest.raises(gf.AutodiffError, match="but reverse over reverse mode gives"):
        gf.check_grads(f, (X,), 2, ["rev"])


def test_vmap_places_its_axes():
    m = gf.arange(6.0).reshape(2, 3)
    mapped = gf.vmap(
        lambda d, *, k: (d["a"] * d["b"] + k, d["b"]), ({"b": None, "a": 1},), (-1, None)
    )
    moved, shared = mapped({"a": m, "b": X}, k=gf.ones(3))
    assert (moved.tolist(), shared.tolist()) == ([[1, 2, 3], [7, 9, 11]], [1, 2])
    assert gf.vmap(lambda: X, axis_size=2)().tolist() == [[1, 2], [1, 2]]
    assert gf.vmap(lambda x: gf.cond(x > 0, gf.sin, gf.cos, x))(gf.ones(0)).shape == (0,)


def test_vmap_draws_as_it_is_told():
    def draw(randomness):
        return gf.vmap(lambda x: gf.rand(2) + gf.rand(2), randomness=randomness)(gf.ones(3))

    gf.manual_seed(1)
    expected = (gf.rand(2) + gf.rand(2)).tolist()
    gf.manual_seed(1)
    assert draw("same").tolist() == [expected] * 3
    gf.manual_seed(1)
    different = draw("different").flatten().tolist()
    assert len({*different}) == 6
    gf.manual_seed(1)
    assert gf.compile(draw)("different").flatten().tolist() == different


@pytest.mark.parametrize("way", [lambda f: f, gf.compile])
def test_a_checkpoint_repeats_no_assignment_and_keeps_its_draws_and_phase(way):
    calls = gf.Variable(0)

    @gf.checkpoint
    def f(x):
        calls.assign(calls + 1)
        return gf.dropout(x * x, 0.5)

    x = gf.full(256, 3.0)
    gf.manual_seed(2)
    with gf.GradientTape() as tape:
        tape.watch(x)
        y = way(f)(x)
    with gf.PhaseScope(gf.Phase.Eval):
        assert (1.5 * tape.gradient(y, x)).tolist() == y.tolist()
    gf.manual_seed(2)
    assert (y.tolist(), calls.item()) == (gf.dropout(x * x, 0.5).tolist(), 1)


def test_a_checkpoint_cuts_the_memory_of_a_deep_network():
    w = gf.randn(64, 64)

    def block(x):
        for _ in range(6):
            x = gf.tanh(x @ w)
        return x

    def arena(wrap):
        def network(x):
            for _ in range(6):
                x = wrap(block)(x)
            return x.sum()

        compiled = gf.compile(gf.grad(network))
        compiled(gf.ones(256, 64))
        return compiled.stats().arena_bytes

    assert arena(gf.checkpoint) < arena(lambda f: f) / 2


@gf.custom_jvp
def steep_exp(x):
    return x.exp()


@steep_exp.defjvp
def steep_exp_rule(primals, tangents):
    y = steep_exp(*primals)
    return y, 2 * y * tangents[0]


@gf.custom_vjp
def steep_sin(x, scale):
    return x.sin() * scale


steep_sin.defvjp(
    lambda x, scale: (steep_sin(x, scale), {"slope": 2 * x.cos() * scale}),
    lambda saved, g: (g * saved["slope"], None),
)


@pytest.mark.parametrize("way", [lambda f: f, gf.compile])
@pytest.mark.parametrize("derivative", [gf.grad, gf.jacfwd])
def test_a_custom_rule_serves_both_modes_and_higher_orders(way, derivative):
    f = way(steep_exp)
    for expected in (2, 4, 8, 16):
        f = derivative(f)
        assert f(gf.tensor(0.0)).item() == expected
    with pytest.raises(gf.AutodiffError, match="up to the fourth"):
        derivative(f)(gf.tensor(0.0))
    found = gf.vmap(derivative(way(lambda x: steep_sin(x, 3))))(X)
    np.testing.assert_allclose(found, [6 * math.cos(1), 6 * math.cos(2)], 1e-6)
    inside = gf.grad(
        lambda x: gf.scan(lambda c, _: (gf.vmap(steep_exp)(c) - 1, None), x, length=2)[0].sum()
    )
    assert way(inside)(gf.zeros(2)).tolist() == [4, 4]


def clipping(limit):
    clip = gf.custom_vjp(lambda bound, x: x, nondiff_argnums=(0,))
    clip.defvjp(lambda bound, x: (x, None), lambda bound, _, g: (g.clamp(-bound, bound),))
    return lambda x: clip(limit, x)


def test_a_gradient_can_be_clipped():
    assert gf.grad(lambda x: (clipping(1.5)(x) * X).sum())(X).tolist() == [1, 1.5]


def test_a_float_in_a_list_or_a_dict_never_comes_back_as_its_own_derivative():
    assert gf.grad(lambda d: d["a"] * d["b"])({"a": X[1], "b": 3.0})["b"].item() == 2
    assert gf.jvp(lambda x: [2.0], (X,), (X,))[1][0].item() == 0
    assert gf.jacrev(lambda x: (x, 1.0))(X)[1].tolist() == [0, 0]
    assert gf.vmap(lambda x: (x, 0.5))(X)[1].tolist() == [0.5, 0.5]
    assert gf.scan(lambda c, x: (c, 0.5), X, X)[1].tolist() == [0.5, 0.5]


def with_tangent(rule):
    f = gf.custom_jvp(lambda x, scale=1.0: x * scale)
    f.defjvp(lambda primals, tangents: (None, rule(primals[0], tangents[0]) + tangents[1]))
    return f


def test_a_rule_may_be_linear_through_branches_and_loops_and_keeps_its_numbers():
    def rule(x, t):
        y, dy = gf.scan(lambda c, _: ((c[0] + 1, c[1] * 2), None), (x, t), length=2)[0]
        return gf.cond(x > 1, lambda: y * dy, lambda: -t)

    assert gf.grad(lambda x: gf.vmap(with_tangent(rule))(x).sum())(X).tolist() == [-1, 16]
    assert with_tangent(rule)(gf.ones((), dtype=gf.float64), 0.1).item() == 0.1


def closing_over(w):
    f = gf.custom_jvp(lambda x: x * w)
    f.defjvp(lambda primals, tangents: (None, tangents[0] * w))
    return f(X).sum()


def with_gradient(bwd):
    f = gf.custom_vjp(lambda d: d["x"])
    f.defvjp(lambda d: (None, None), bwd)
    return f({"x": X})


MISTAKES = [
    (
        lambda: gf.vjp(lambda x: {"y": x}, X)[1]({"y": gf.ones(3)}),
        r"vjp: cotangent y must be float32\[2\], as in the result, but got float32\[3\]",
    ),
    (lambda: gf.vjp(gf.sum, {"n": gf.arange(2)}), "vjp: input 0.n must be floating-point"),
    (lambda: gf.jvp(gf.sum, ([X],), ([X[0]],)), r"jvp: tangent 0.0 must be float32\[2\]"),
    (lambda: gf.jvp(gf.sum, X, X), "jvp: needs tuples of arguments"),
    (lambda: gf.grad(gf.sin)(X), r"grad: .* scalar, but returned float32\[2\]"),
    (lambda: gf.grad(gf.sum)({"n": gf.arange(2)}), "grad: source 0.n must be floating-point"),
    (lambda: gf.jacrev(lambda x: [x > 0])(X), "jacrev: result 0 must be floating-point"),
    (
        lambda: gf.vmap(gf.add)(X, {"b": gf.ones(3)}),
        "vmap: argument 1.b must have 2 slices along axis 0, as argument 0 has",
    ),
    (lambda: gf.vmap(gf.sin, 1)(X), "vmap: argument 0 needs an axis 1"),
    (lambda: gf.vmap(gf.sin, (0, 0))(X), "vmap: in_axes needs an int, None or one entry"),
    (lambda: gf.vmap(gf.sin, None)(X), "vmap: needs a mapped argument"),
    (lambda: gf.vmap(gf.sin, 0, None)(X), "vmap: the result needs an axis in out_axes"),
    (lambda: gf.vmap(lambda x: gf.rand(1))(X), "vmap: the function draws random numbers"),
    (lambda: gf.vmap(gf.Variable(0.0).assign)(X), "vmap: the function must not assign"),
    (lambda: gf.vmap(lambda x: x.item())(X), "the function of vmap runs once"),
    (lambda: gf.jvp(clipping(1.0), (X,), (X,)), "serves the other mode only if it is linear"),
    (lambda: gf.grad(with_tangent(lambda x, t: x.cos()))(X[0]), "only if it is linear"),
    (lambda: gf.grad(with_tangent(lambda x, t: t + 1))(X[0]), "only if it is linear"),
    (
        lambda: gf.grad(with_tangent(lambda x, t: gf.checkpoint(gf.square)(t)))(X[0]),
        "only if it is linear",
    ),
    (lambda: gf.vmap(lambda x: [x], 0, 2)(X), "vmap: result 0 needs an axis 2"),
    (lambda: gf.grad(closing_over)(X), "has no derivative for what it closes over"),
    (
        lambda: with_gradient(lambda _, g: ({"x": g[0]},)),
        r"custom_vjp: gradient 0.x must be float32\[2\]",
    ),
    (lambda: with_gradient(lambda _, g: ({"x": g * gf.rand(2)},)), "must neither draw random"),
    (lambda: gf.custom_vjp(gf.sin)(X), "custom_vjp: needs its rule before it is called"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(gf.Error, match=message):
        mistake()
