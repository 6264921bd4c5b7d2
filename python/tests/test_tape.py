import numpy as np
import pytest
from cases import RUNS, names
from cases.base import assert_close, gradfuse_inputs, leaves

import gradfuse as gf

ONE_EACH = list(
    {
        id(case): (case, dtype)
        for case, dtype in RUNS
        if dtype != "float64" or len(case.dtypes) == 1
    }.values()
)


def assert_same(found, wanted):
    name = wanted.dtype.name.rstrip("_")
    assert_close(found, name, wanted.shape, wanted.to(gf.float64).numpy())


@pytest.mark.parametrize(("case", "dtype"), ONE_EACH, ids=names(ONE_EACH))
def test_a_trace_is_enough_to_apply_and_differentiate_its_operation(case, dtype):
    inputs = gradfuse_inputs(case, dtype)
    with gf.GradientTape() as tape:
        tape.watch(inputs)
        results = leaves(case.call(gf, *inputs))
    traces = tape.operations()
    # Python's spellings of two operations are others.
    spelled = {"permute": "transpose", "index": "select"}
    known = {name for trace in traces for name in (trace.name, spelled.get(trace.name))}
    known |= {name.removeprefix("linalg_").partition(".")[0] for name in known if name}
    assert case.name.rpartition(".")[2] in known

    by_name = gf.GradientTape()
    by_name.watch(inputs)
    for trace in traces:
        by_name.record_trace(gf.OpTrace(trace.name, trace.inputs, trace.outputs, trace.attributes))
    graph = by_name.to_graph(results)
    for found, wanted in zip(graph.run(graph.example_inputs), results, strict=True):
        assert_same(found, wanted)

    sources = [x for x in inputs if x.dtype.is_floating_point]
    try:
        expected = tape.gradient(results, sources, allow_unused=True)
    except gf.AutodiffError:
        return
    for found, wanted in zip(
        by_name.gradient(results, sources, allow_unused=True), expected, strict=True
    ):
        assert_same(found, wanted)


def test_traces_show_numbers_absent_tensors_and_attributes():
    x = gf.ones(2, 3)
    with gf.GradientTape() as tape:
        gf.clamp(2 * x, max=1.5).sum(1, keepdim=True)
    times, clamp, total = tape.operations()
    assert [times.inputs[0].item(), times.inputs[0].shape] == [2, ()]
    assert clamp.inputs[1] is None
    assert total.attributes == {"dim": (1,), "keepdim": True}
    assert gf.backward_of("mul", [x], [x], [2, x])[0] is None
    assert gf.backward_of("mul", [x], [x], [2, x])[1].tolist() == [[2] * 3] * 2


def test_pausing_and_stop_watching():
    w = gf.Variable(gf.tensor(3.0))
    with gf.GradientTape() as tape:
        with tape.paused():
            hidden = w * w
        y = hidden * w
        tape.stop_watching(w)
        y = y + w
        with pytest.raises(gf.AutodiffError, match="resumed"):
            tape.resume_recording()
    assert tape.gradient(y, w).item() == 9


def test_an_operation_from_numpy():
    x = gf.tensor([1.0, 2.0])
    with gf.GradientTape() as tape:
        tape.watch(x)
        y = gf.tensor(np.cumsum(x.numpy()))
        tape.record_operation(
            "cumsum", [x, 1], [y], lambda g, _, __: [g[0].flip(0).cumsum(0).flip(0), None]
        )
        z = gf.tensor(0.0)
        tape.record_operation("bad", [x], [z], lambda g, _, __: g[0])
    assert tape.gradient(y, x).tolist() == [2, 1]
    with pytest.raises(gf.DTypeError, match="must return a list"):
        tape.gradient(z, x)


def test_copy_prune_replay_and_graph():
    x = gf.tensor([1.0, -2.0])
    with gf.GradientTape(compute_gradients=False) as tape:
        tape.watch(x)
        gf.exp(x)
        y = {"y": gf.where(x > 0, x, 0) * 3}
    copy = tape.copy()
    tape.clear()
    copy.prune(y)
    assert [trace.name for trace in copy.operations()] == ["gt", "where", "mul"]
    assert copy.replay(y, [(x, -x)])["y"].tolist() == [0, 6]
    graph = copy.to_graph(y)
    assert gf.compiler.lookup_backend("native")(graph, [x])([-x])[0].tolist() == [0, 6]
    with pytest.raises(gf.AutodiffError, match="compute_gradients"):
        copy.gradient(y, x)


def test_a_replacement_may_have_other_symbols_for_its_sizes():
    @gf.compile(dynamic=True, fullgraph=True)
    def replayed(x, other):
        with gf.GradientTape() as tape:
            tape.watch(x)
            y = x * 2 + 1
        return tape.replay(y, [(x, other)])

    assert replayed(gf.ones(3), gf.arange(3.0)).tolist() == [1, 3, 5]


def test_a_tape_under_capture_replays_with_symbolic_sizes():
    @gf.compile(dynamic=True, fullgraph=True)
    def f(x):
        with gf.GradientTape() as tape:
            tape.watch(x)
            y = (x * x).mean()
        return tape.replay(y, [(x, x + 1)])

    assert [f(gf.ones(n)).item() for n in (2, 5)] == [4, 4]
