import numpy as np
import pytest

import gradfuse as gf
from gradfuse import compiler

X = gf.tensor([1.0, 2.0])


@pytest.fixture(autouse=True)
def clean_registry():
    before = compiler.list_backends(())
    yield
    compiler.set_default_backend()
    for name in {*compiler.list_backends(())} - {*before}:
        compiler.unregister_backend(name)


class Recording:
    def __init__(self):
        self.calls = []

    def __call__(self, graph, example_inputs, options):
        self.calls.append((graph, example_inputs, options))
        return graph.run


def test_backends_are_registered_listed_and_removed():
    assert compiler.list_backends() == ["native"]
    assert compiler.list_backends(()) == ["check", "eager", "native", "reference"]
    mine = Recording()
    compiler.register_backend(mine, "mine", ["fast"])
    compiler.register_debug_backend(mine, "noisy")

    @compiler.register_experimental_backend
    def bold(graph, example_inputs, options):
        return graph.run

    assert compiler.list_backends() == ["mine", "native"]
    assert compiler.list_backends(["debug", "fast"]) == ["bold", "native"]
    assert compiler.lookup_backend("mine") is compiler.lookup_backend(mine) is mine
    f = gf.compile(gf.sin, backend="mine")
    compiler.set_default_backend("mine")
    compiler.unregister_backend("mine")
    f(X)
    assert (len(mine.calls), compiler.get_default_backend()) == (1, "native")


def test_the_default_serves_later_functions():
    before, mine = gf.compile(gf.sin), Recording()
    compiler.set_default_backend(mine)
    after = gf.compile(gf.cos)
    assert compiler.get_default_backend() is mine
    compiler.set_default_backend()
    before(X), after(X), gf.compile(gf.tan)(X)
    assert [graph.nodes[-1].op for graph, _, _ in mine.calls] == ["cos"]


def test_an_unknown_name_has_suggestions():
    for use in (compiler.lookup_backend, compiler.set_default_backend, compiler.unregister_backend):
        with pytest.raises(compiler.InvalidBackend, match='Did you mean "native"') as caught:
            use("Natvie")
        assert (caught.value.name, caught.value.suggestions) == ("Natvie", ["native"])
    with pytest.raises(compiler.InvalidBackend) as caught:
        gf.compile(gf.sin, backend="gpu")
    assert caught.value.suggestions == []


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: compiler.register_backend(Recording(), "native"), "already registered"),
        (lambda: compiler.register_backend(3, "three"), "needs a callable"),
        (lambda: compiler.register_backend(Recording()), "needs a function and a name"),
        (lambda: compiler.unregister_backend("eager"), "built in"),
        (lambda: gf.compile(gf.sin, backend=3), "a name or a callable"),
        (lambda: gf.compile(gf.sin, backend=lambda *_: 3)(X), "must return a callable"),
        (lambda: gf.compile(gf.sin, mode="fast"), 'the mode must be .* but got "fast"'),
        (lambda: gf.compile(gf.sin, options={"thread": 1}), 'but got "thread"'),
        (lambda: gf.compile(gf.sin, options={"threads": 0}), "at least 1"),
        (lambda: gf.compile(gf.sin, options={"autotune": 1}), "must be a bool"),
        (lambda: gf.compile(gf.sin, backend="eager", mode="max-autotune"), "takes no mode"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(gf.Error, match=message):
        mistake()


def test_a_backend_sees_nodes_examples_and_options_and_runs_each_derivative():
    mine = Recording()
    f = gf.compile(
        lambda x: (x * x * 2).sum(),
        backend=mine,
        mode="max-autotune",
        options={"level": 3, "tag": "a"},
    )
    assert f(X).item() == f(X).item() == 10
    [(graph, examples, options)] = mine.calls
    assert [node.op for node in graph.nodes] == ["input", "mul", "constant", "mul", "sum"]
    last = graph.nodes[-1]
    assert (last.name, last.operands, last.axes, last.shape) == (*graph.outputs, ["%3"], [0], ())
    assert (graph.nodes[2].value, graph.inputs, last.dtype) == (2, ["%0"], gf.float32)
    assert "%1: float32[2] = mul %0, %0" in str(graph)
    assert (examples[0].tolist(), options) == ([1, 2], {"autotune": True, "level": 3, "tag": "a"})
    assert gf.hessian(f)(X).tolist() == [[4, 0], [0, 4]]
    assert len(mine.calls) > 2
    assert compiler.lookup_backend("native")(graph, examples)([X * 2])[0].item() == 40
    with pytest.raises(gf.ShapeError, match=r"input 0 must be float32\[2\], but got float32\[3\]"):
        graph.run([gf.ones(3)])


def test_a_loop_shows_its_body():
    mine = Recording()
    assert gf.compile(lambda x: gf.scan(lambda c, y: (c * y, None), x, x)[0], backend=mine)(
        X
    ).tolist() == [2, 4]
    [call] = [node for node in mine.calls[0][0].nodes if node.op == "call"]
    assert (call.value, call.bodies[0].nodes[-1].op) == ("scan", "mul")


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ([], "must return 1 tensors, but returned 0"),
        ([X[0]], r"result 0 of the backend must be float32\[2\], but got float32\[\]"),
        ([X > 0], "but got bool"),
        (X, "must return a list of tensors"),
    ],
)
def test_every_result_is_checked_in_each_call(later, message):
    results = [later, [X]]
    f = gf.compile(gf.sin, backend=lambda *_: lambda inputs: results.pop())
    f(X)
    with pytest.raises(gf.Error, match=message):
        f(X)


def test_a_backend_may_reuse_its_buffer():
    buffer = np.zeros(2, np.float32)
    f = gf.compile(
        gf.sin,
        backend=lambda *_: lambda inputs: [gf.from_dlpack(np.sin(inputs[0].numpy(), out=buffer))],
    )
    first, _ = f(X), f(-X)
    np.testing.assert_allclose(first, X.sin(), 1e-6)


def with_capabilities(**capabilities):
    mine = Recording()
    name = f"mine{len(compiler.list_backends())}"
    compiler.register_backend(mine, name, capabilities=compiler.BackendCapabilities(**capabilities))
    assert all(
        getattr(compiler.get_backend_capabilities(name), k) == v for k, v in capabilities.items()
    )
    return gf.compile(gf.mean, backend=name, dynamic=True), mine


@pytest.mark.parametrize(("dynamic_shapes", "graphs"), [(True, 1), (False, 2)])
def test_a_backend_gets_symbolic_sizes_only_if_it_takes_them(dynamic_shapes, graphs):
    f, mine = with_capabilities(dynamic_shapes=dynamic_shapes)
    assert [f(gf.arange(float(n))).item() for n in (3, 5, 3)] == [1, 2, 1]
    assert len(mine.calls) == graphs


def test_the_other_capabilities_are_honoured():
    f, _ = with_capabilities(training=False, dtypes=[gf.float32], optional_deps=["json"])
    assert f(X).item() == 1.5
    name = compiler.list_backends()[0]
    assert gf.compile(compiler.disable(lambda x: x[0]), backend=name)(X).item() == 1
    with pytest.raises(gf.AutodiffError, match="does not support training"):
        gf.grad(f)(X)
    with pytest.raises(gf.DTypeError, match="does not support float64"):
        f(X.to(gf.float64))
    with pytest.raises(
        compiler.InvalidBackend, match="needs no.such.module, which is not installed"
    ):
        with_capabilities(optional_deps=["no.such.module"])
    with pytest.raises(compiler.InvalidBackend, match="contract version 1, but has 2"):
        with_capabilities(contract_version=2)


@pytest.mark.parametrize("mode", compiler.list_mode_options())
def test_each_mode_gives_the_same_results(mode):
    def f(x, w):
        return gf.scan(lambda c, _: (gf.softmax(c @ w, 1), None), x, length=2)[0].square().sum()

    compiled = gf.compile(gf.grad(f), mode=mode)
    w = gf.randn(40, 40)
    for rows in (7, 7, 300, 9, 300):
        x = gf.randn(rows, 40)
        np.testing.assert_allclose(compiled(x, w), gf.grad(f)(x, w), 1e-3, 1e-5)
    assert compiler.list_mode_options(mode) == compiler.list_mode_options()[mode]


def test_a_determinant_is_shown_as_version_1_of_the_nodes_has_it():
    seen = []

    def show(graph, examples, options):
        seen.extend((node.op, node.shape, node.axes) for node in graph.nodes)
        return graph.run

    assert gf.compile(gf.linalg.slogdet, backend=show)(gf.eye(2)[None] * -1)[0].tolist() == [1]
    column = [("slice", (1, 1), [1]), ("reshape", (1,), [])]
    assert [(op, shape, list(axes)) for op, shape, axes in seen[1:]] == [
        ("log_det", (1, 2), []),
        *column,
        *column,
    ]


def test_a_primitive_with_two_results_is_checked():
    sign, logarithm = gf.compile(gf.linalg.slogdet, backend="check")(gf.eye(3) * -1)
    assert (sign.item(), logarithm.item()) == (-1, 0)
