import gc
import weakref

import numpy as np
import pytest

import gradfuse as gf

X = gf.tensor([1.0, 2.0])
SCALE = 2


def test_closure_cells_and_globals_are_guarded(monkeypatch):
    shift = 0.0
    table = X

    def f(x):
        return sum(x * SCALE + shift + table for _ in range(1)).sum()

    compiled = gf.compile(gf.value_and_grad(f))
    results = [compiled(X)[0].item(), compiled(X)[0].item()]
    shift = 1.0
    results.append(compiled(X)[0].item())
    table = -X
    results.append(compiled(X)[0].item())
    monkeypatch.setitem(globals(), "SCALE", 3)
    results.append(compiled(X)[0].item())
    monkeypatch.undo()
    shift, table = float("0"), X
    results.append(compiled(X)[0].item())
    assert results == [9, 9, 11, 5, 8, 9]
    assert compiled.explain(X).recompiles == [
        "the closure's shift is 1.0, and was 0.0",
        "the global SCALE is 3, and was 2",
    ]


def test_an_inner_local_of_the_same_name_hides_no_guard():
    def f(x):
        def total(y):
            scale = y.sum()
            return (lambda: scale)()

        return total(x) * scale

    compiled = gf.compile(gf.compiler.substitute_in_graph(lambda x: x, f))
    for scale in (2, 3):
        assert compiled(X).item() == 3 * scale


def test_a_new_object_is_never_taken_for_a_freed_one():
    box = None
    f = gf.compile(lambda x: x * box[0], recompile_limit=100)
    for i in range(30):
        box = None
        box = [i]
        assert f(X)[0].item() == i


def test_a_function_in_its_own_closure_is_collected():
    def make():
        def f(x):
            return x if compiled is None else -x

        compiled = gf.compile(f)
        compiled(X)
        return weakref.ref(compiled)

    alive = make()
    gc.collect()
    assert alive() is None


V, W = gf.Variable(X), gf.Variable(X)
ARGUMENTS = {"x": X, "n": 1, "tree": [X], "a": V, "b": W}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"x": X.to(gf.float64)}, "argument x is float64[2], and was float32[2]"),
        ({"x": X[None]}, "argument x is float32[1, 2], and was float32[2]"),
        ({"x": gf.ones(3)}, "argument x is float32[3], and was float32[2]"),
        ({"x": gf.Variable(X)}, 'argument x is "variable", and was "tensor"'),
        ({"n": 2}, "argument n is 2, and was 1"),
        ({"n": 1.0}, None),
        ({"tree": [X, X]}, "argument tree is of length 2, and was of length 1"),
        ({"tree": (X,)}, None),
        ({"a": gf.Variable(X, trainable=False)}, None),
        ({"b": V}, "argument b differs in which arguments share its cell"),
        ({}, "the phase is another"),
    ],
)
def test_a_difference_in_the_arguments_causes_a_capture_only_if_the_graph_differs(change, reason):
    def f(x, n, tree, a, b):
        return gf.dropout(x * n, 1.0).sum() + sum(tree) + a * b

    compiled = gf.compile(f)
    compiled(**ARGUMENTS)
    compiled(**ARGUMENTS | {"x": X.flip(0), "a": W, "b": V})
    with gf.PhaseScope(gf.Phase.Train if change else gf.Phase.Eval):
        arguments = ARGUMENTS | change
        assert compiled(**arguments).tolist() == f(**arguments).tolist()
        assert compiled.explain(**arguments).recompiles == ([reason] if reason else [])
    assert compiled.stats().captures == (2 if reason else 1)


def test_the_body_sees_each_static_part_of_its_arguments():
    f = gf.compile(lambda n, tree, v: (type(n).__name__, type(tree).__name__, v.trainable))
    frozen = gf.Variable(X, trainable=False)
    for n, tree, v in 2 * [(1, [X], V), (1.0, [X], V), (1, (X,), V), (1, [X], frozen)]:
        assert f(n, tree, v) == (type(n).__name__, type(tree).__name__, v.trainable)


def test_sizes_that_are_equal_by_coincidence_stay_apart():
    f = gf.compile(lambda a, b: gf.outer(a, b).mean(0), dynamic=True)
    assert [f(X, X).tolist(), f(gf.ones(5), gf.ones(3)).tolist()] == [[1.5, 3], [1] * 3]
    assert f.stats().captures == 1


class Block(gf.nn.Module):
    def __init__(self):
        self.qkv, self.out = gf.nn.Linear(16, 48), gf.nn.Linear(16, 16)
        self.up, self.down = gf.nn.Linear(16, 32), gf.nn.Linear(32, 16)

    def forward(self, x):
        batch, length, width = x.shape
        qkv = (
            self.qkv(gf.layer_norm(x, width)).reshape(batch, length, 3, 2, 8).permute(2, 0, 3, 1, 4)
        )
        mixed = gf.scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, length, width))
        return x + self.down(gf.gelu(self.up(gf.layer_norm(x, width))))


def test_a_transformer_block_trains_at_50_sizes_with_at_most_three_captures():
    def step(model, optimizer, x, y):
        with gf.GradientTape() as tape:
            loss = gf.cross_entropy(model(x).flatten(0, 1), y.flatten())
        optimizer.step(tape.gradient(loss, optimizer.parameters()))
        return loss

    model = Block()
    ours, plain = ((m, gf.optim.SGD(gf.parameters(m), lr=0.1)) for m in (model, gf.clone(model)))
    compiled = gf.compile(step, fullgraph=True)
    for batch in range(2, 12):
        for length in (batch, 13, 16, 33, 70):
            x, y = gf.randn(batch, length, 16), gf.randint(0, 16, (batch, length))
            np.testing.assert_allclose(compiled(*ours, x, y), step(*plain, x, y), 1e-5)
    np.testing.assert_allclose(ours[0].qkv.weight.value(), plain[0].qkv.weight.value(), atol=1e-5)
    assert compiled.stats().captures <= 3
