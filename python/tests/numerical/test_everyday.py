"""What has no case in the table: results of unknown size, the default dtype, and freezing."""

import numpy as np
import pytest

import gradfuse as gf


def test_a_size_keeps_a_search_compiled():
    def search(x):
        return gf.nonzero(x, size=4)[:, 0], *gf.unique(x, return_counts=True, size=4)

    found = gf.compile(search, fullgraph=True)(gf.tensor([7, 0, 2, 0, 7]))
    assert [x.tolist() for x in found] == [[0, 2, 4, -1], [0, 2, 7, 7], [2, 1, 2, 0]]
    with pytest.raises(gf.Error):
        gf.compile(gf.unique, fullgraph=True)(gf.ones(3))
    with pytest.raises(IndexError):
        gf.bincount(gf.tensor([5]), size=3)


def test_what_reads_values():
    x = gf.tensor([[1.0, 0], [3, 4]])
    assert gf.masked_select(x, x[0] > 0).tolist() == [1, 3]
    assert [each.tolist() for each in x.nonzero(as_tuple=True)] == [[0, 1, 1], [0, 0, 1]]
    assert gf.bincount(gf.tensor([2, 2, 0]), gf.tensor([0.5, 1, 4])).tolist() == [4, 0, 1.5]
    assert gf.allclose(x, x + 1e-9) and not gf.allclose(x, x + 1e-3)
    assert gf.equal(x, x * 1) and not gf.equal(x, x[None])


def test_narrow_from_a_tensor_checks_its_range():
    window = gf.compile(lambda x, start: gf.narrow(x, 0, start, 2), fullgraph=True)
    assert window(gf.arange(5), gf.tensor(3)).tolist() == [3, 4]
    with pytest.raises(IndexError):
        window(gf.arange(5), gf.tensor(4))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_finfo(dtype):
    ours, theirs = gf.finfo(getattr(gf, dtype)), np.finfo(dtype)
    assert (ours.eps, ours.max, ours.tiny, ours.bits) == (
        theirs.eps,
        theirs.max,
        theirs.tiny,
        theirs.bits,
    )


def test_the_default_dtype_holds_eagerly_compiled_and_in_a_replay():
    def made(n):
        return 0.1 * gf.eye(3), n / 3, gf.tensor([0.1]), gf.rand(1)

    compiled, n = gf.compile(made), gf.arange(3)
    for dtype in (gf.float32, gf.float64, gf.float32):
        with gf.DefaultDTypeScope(dtype):
            assert {x.dtype for x in (*made(n), *compiled(n), gf.nn.Linear(1, 1).weight)} == {dtype}
            assert (gf.ones(1, dtype=gf.float32) * 0.1).dtype == gf.float32
    with gf.DefaultDTypeScope(gf.float64), gf.GradientTape() as tape:
        assert (0.1 * gf.eye(1)).item() == 0.1
        third = n / 3
    trace = tape.operations()[-1]
    again = gf.GradientTape()
    again.record_trace(gf.OpTrace(trace.name, trace.inputs, trace.outputs, trace.attributes))
    graph = again.to_graph([third])
    assert gf.equal(graph.run(graph.example_inputs)[0], third)
    with pytest.raises(gf.DTypeError, match="float32 or float64"), gf.DefaultDTypeScope(gf.int8):
        pass


def test_a_frozen_variable_leaves_the_parameters_of_a_compiled_function():
    model = gf.nn.Linear(2, 1)
    total = gf.compile(lambda x: model(x).sum() * len(model.parameters()))
    x = gf.ones(2)
    whole = total(x).item()
    model.bias.trainable = False
    assert total(x).item() == pytest.approx(whole / 2)
    assert [name for name, _ in model.named_parameters()] == ["weight"]
    with pytest.raises(gf.DTypeError, match="floating-point"):
        gf.Variable(gf.arange(2)).trainable = True


def test_a_state_dict_is_a_snapshot_that_loads():
    def network():
        layers = (
            gf.nn.ConvTranspose1d(2, 3, 2),
            gf.nn.InstanceNorm1d(3, affine=True),
            gf.nn.PReLU(),
        )
        return gf.nn.Sequential(
            *layers, gf.nn.MaxPool1d(2), gf.nn.ReLU(inplace=True), gf.nn.Flatten()
        )

    first, second, x = network(), network(), gf.randn(4, 2, 5)
    state, wanted = first.state_dict(), first(x)
    assert [*state] == ["0.bias", "0.weight", "1.bias", "1.weight", "2.weight"]
    first[0].weight.assign(first[0].weight * 2 + 1)
    second.load_state_dict(state)
    assert gf.equal(second(x), wanted)
    assert gf.allclose(gf.compile(second, backend="eager")(x), wanted, atol=1e-6)


def test_a_module_takes_the_settings_of_its_function():
    x, labels = gf.randn(3, 4), gf.tensor([0, 3, 1])
    loss = gf.nn.CrossEntropyLoss(gf.arange(4.0), reduction="sum")
    assert gf.equal(loss(x, labels), gf.cross_entropy(x, labels, gf.arange(4.0), reduction="sum"))
    assert gf.equal(gf.nn.Dropout2d(0.9).eval()(x), x)
    with pytest.raises(TypeError, match="by position"):
        gf.nn.ELU(1, 2)
    for name in gf.nn.__all__:
        assert callable(getattr(gf, getattr(getattr(gf.nn, name), "_function", "add"))), name


def test_one_program_runs_and_searches_along_any_length():
    def f(x):
        slopes = gf.grad(lambda y: gf.logcumsumexp(y, 0).sum())(x)
        return *gf.cummax(x, 0), slopes, gf.searchsorted(x.sort()[0], x + 0.1), gf.isin(x, x[::2])

    program = gf.export_program(f, gf.compiler.mark_dynamic(gf.randn(100), 0))
    for n in (3, 4, 5, 63, 64, 65, 1000):
        x = gf.randn(n)
        assert all(gf.allclose(a, b, 1e-4) for a, b in zip(program(x), f(x), strict=True))
