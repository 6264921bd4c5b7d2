import numpy as np
import pytest

import gradfuse as gf
from gradfuse import compiler

X = gf.tensor([1.0, 2.0])


def assert_same(found, expected):
    gf.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-9, 1e-12) or a, found, expected)


def stack_of(mark):
    @mark
    def block(layer, x):
        return x + gf.tanh(layer(x)) * x.sum().sin()

    def network(layers, x):
        for layer in layers:
            x = block(layer, x)
        return gf.scan(lambda c, _: (block(layers[0], c), None), x, length=2)[0].square().sum()

    return network


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("backend", ["native", "reference", "eager", "check"])
def test_a_region_is_captured_once_and_has_every_derivative(dynamic, backend):
    layers = [gf.nn.Linear(3, 3, dtype=gf.float64) for _ in range(4)]
    x = gf.randn(2, 3, dtype=gf.float64) / 4
    marked, plain = stack_of(compiler.nested_compile_region), stack_of(lambda f: f)
    compiled = gf.compile(marked, backend=backend, dynamic=dynamic, fullgraph=True)
    assert_same(compiled(layers, x), plain(layers, x))
    graphs = []

    def noting(graph, inputs, options):
        graphs.append(graph)
        return graph.run

    options = compiler.NestedCompileRegionOptions(fw_compiler=noting)
    counted = stack_of(compiler.nested_compile_region(options=options))
    assert_same(gf.compile(counted, backend=backend, dynamic=dynamic)(layers, x), plain(layers, x))
    assert len(graphs) == 1
    for transform in (
        lambda f: gf.grad(f, (0, 1)),
        lambda f: gf.hessian(f, 1),
        lambda f: lambda m, x: gf.vmap(f, (None, 0))(m, gf.stack([x, -x])),
    ):
        expected = transform(plain)(layers, x)
        assert_same(transform(compiled)(layers, x), expected)
        assert_same(
            gf.compile(transform(marked), backend=backend, dynamic=dynamic)(layers, x), expected
        )


def test_each_of_24_blocks_stays_one_call_forward_and_one_backward():
    def kernels(count, width):
        layers = [gf.nn.Linear(width, width) for _ in range(count)]
        f = gf.compile(gf.grad(stack_of(compiler.nested_compile_region)))
        return sum("block" in k.operations[0] for k in f.explain(layers, gf.ones(2, width)).kernels)

    # The loop after them has one call in each direction too.
    assert kernels(24, 5) == 2 * 24 + 2


def test_a_region_draws_assigns_and_has_effects_in_each_call():
    total, seen = gf.Variable(0.0), []

    def body(x):
        total.assign(total + gf.rand(()))
        compiler.disable(lambda y: seen.append(y.item()))(total.value())
        return x * x

    results = []
    for way in (lambda f: f, gf.compile):
        region = compiler.nested_compile_region(body)
        gf.manual_seed(1)
        total.assign(0.0)
        results.append(gf.grad(way(lambda x, region=region: region(region(x)).sum()))(X).tolist())
    assert results == [[4, 32]] * 2
    assert seen[:2] == seen[2:]


def test_a_region_has_its_own_backends():
    used = []

    def backend(name):
        return lambda graph, *_: used.append(name) or graph.run

    options = compiler.NestedCompileRegionOptions(backend("forward"), backend("backward"))
    region = compiler.nested_compile_region(gf.sin, options=options)
    f = gf.compile(gf.grad(lambda x: region(region(x)).sum()))
    np.testing.assert_allclose(f(X), X.sin().cos() * X.cos(), 1e-6)
    assert used == ["forward", "backward"]
    with pytest.raises(compiler.InvalidBackend):
        compiler.nested_compile_region(
            gf.sin, options=compiler.NestedCompileRegionOptions(bw_compiler="no")
        )


def test_reuse_is_limited_and_follows_the_hash():
    state, entries = {"scale": 1}, []

    @compiler.nested_compile_region(max_reuse_entries=2, reuse_hash_fn=lambda x: state["scale"])
    def scaled(x):
        entries.append(state["scale"])
        return x * state["scale"]

    def f(x):
        for state["scale"] in (2, 3, 2, 5, 5):
            x = scaled(x)
        return x

    with pytest.warns(
        RuntimeWarning, match="max_reuse_entries of 2, .* reuse_hash_fn is 5, and was 3"
    ):
        assert gf.compile(f, fullgraph=True)(X).tolist() == [300, 600]
    assert entries == [2, 3, 2, 5, 5]


def test_outside_compile_a_region_runs_afresh():
    scale = [0]
    region = compiler.nested_compile_region(
        lambda x: x * scale[0], reuse_hash_fn=lambda x: min(scale[0], 0)
    )
    for scale[0] in (2, 3):
        assert gf.checkpoint(region)(X)[0].item() == scale[0]
    for scale[0] in (-1, -2):
        assert gf.compile(region)(X)[0].item() == scale[0]


def test_the_nesting_may_depend_on_the_phase():
    f = gf.compile_nested_output(lambda x: {gf.current_phase(): x}, caching([]))
    for phase in (gf.Phase.Train, gf.Phase.Eval) * 2:
        with gf.PhaseScope(phase):
            assert [*f(X)] == [phase]


def nested(d, k=1):
    return {"sum": [d["a"] * k + d["b"]] * k, "name": "fixed"}, None


def caching(entered):
    cache = {}

    def compile_fn(flat_f, inputs):
        if flat_f not in cache:
            entered.append(len(inputs))
            cache[flat_f] = gf.compile(flat_f, dynamic=True)
        return cache[flat_f](*inputs)

    return compile_fn


@pytest.mark.parametrize("compile_fn", [None, caching([]), lambda flat_f, inputs: flat_f(inputs)])
def test_nested_output_rebuilds_the_trees(compile_fn):
    f = gf.compile_nested_output(nested, compile_fn)
    for x, k in ((X, 1), (X, 2), (gf.ones(3), 1), (X, 2)):
        result, nothing = f({"a": x, "b": x}, k=k)
        assert [y.tolist() for y in result["sum"]] == [(x * (k + 1)).tolist()] * k
        assert (result["name"], nothing) == ("fixed", None)
    assert gf.grad(lambda x: f({"a": x, "b": X}, k=2)[0]["sum"][1].sum())(X).tolist() == [2, 2]


def test_a_flat_function_is_the_same_for_the_same_structure_and_keeps_its_variables():
    entered, v = [], gf.Variable(0.0)
    f = gf.compile_nested_output(lambda v, x: v.assign(v + x.sum()), caching(entered))
    f(v, X)
    f(v, gf.ones(4))
    assert (v.item(), entered) == (7, [1])


@pytest.mark.parametrize(
    ("compile_fn", "message"),
    [
        (lambda flat_f, inputs: flat_f(inputs) * 2, "must return 1 tensors, but returned 2"),
        (lambda flat_f, inputs: flat_f(inputs)[0], "must return a list of tensors"),
        (lambda flat_f, inputs: flat_f(inputs[:1]), "flat_f takes 2 tensors, but got 1"),
        (lambda flat_f, inputs: inputs[:1], "must call flat_f once for new arguments"),
    ],
)
def test_a_wrong_compile_fn_is_named(compile_fn, message):
    with pytest.raises(gf.Error, match=message):
        gf.compile_nested_output(nested, compile_fn)({"a": X, "b": X})


@pytest.mark.parametrize("mode", [gf.grad, gf.jacfwd])
@pytest.mark.parametrize(
    "around",
    [
        lambda f, x: f(),
        lambda f, x: gf.cond(x < 0, f, lambda: x),
        lambda f, x: gf.checkpoint(f)(),
        lambda f, x: gf.scan(lambda c, _: (c + f(), None), gf.zeros(()), None, length=1)[0],
    ],
    ids=["plain", "cond", "checkpoint", "scan"],
)
def test_what_a_region_ignores_adds_no_nan(mode, around):
    inner = compiler.nested_compile_region(lambda ignored, x, zero: (3 * x, 2 * zero))
    region = compiler.nested_compile_region(lambda *arguments: inner(*arguments))

    def f(x, zero):
        undefined = gf.sqrt(x)

        def body():
            triple, constant = region(undefined, x, zero)
            return triple + gf.sqrt(constant)

        return around(body, x)

    for derivative in (gf.compile(mode(f)), mode(gf.compile(f))):
        assert derivative(gf.tensor(-1.0), gf.zeros(())).item() == 3
