import gc
import inspect
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from test_processes import run

import gradfuse as gf


def test_settings_apply_inside_with():
    context = gf.ExecutionContext()
    context.phase, context.backend = gf.Phase.Eval, "meta"
    with context:
        assert gf.current_context() is context
        assert gf.current_phase() == gf.Phase.Eval
        y = gf.ones(2, 3) @ gf.ones(3, 4)
    assert (y.shape, context.stats().operations, context.stats().tensors_created) == ((2, 4), 3, 3)
    for read in (y.numpy, y.tolist, y.__dlpack__, y.sum().item):
        with pytest.raises(gf.Error, match="meta tensor"):
            read()


def test_each_thread_has_a_default_context_that_can_outlive_it():
    kept = []

    def work():
        gf.current_context().observers.add(Log())
        kept.append((gf.current_context(), gf.zeros(2)))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert (len(kept[0][0].observers), len(gf.current_context().observers)) == (1, 0)
    assert kept[0][0].stats().operations == 1


BILLION = """
context = gf.ExecutionContext()
context.backend = "meta"
with context:
    layers = [gf.nn.Linear(8192, 8192) for _ in range(15)]
    def loss(layers, x):
        for layer in layers:
            x = gf.gelu(layer(x))
        return x.sum()
    gradients = gf.grad(loss)(layers, gf.randn(64, 8192))
count = sum(p.numel() for p in gf.parameters(layers))
peak = next(line for line in open("/proc/self/status") if "VmHWM" in line)
print(count > 10**9, gradients[0].weight.shape, int(peak.split()[1]) < 100 * 1024)
"""


def test_meta_gives_the_shapes_of_a_billion_parameters_in_little_memory(tmp_path):
    assert run(BILLION, tmp_path) == "True (8192, 8192) True\n"


def test_hooks_get_the_modules_themselves():
    layer, x, seen = gf.nn.Linear(2, 3), gf.ones(2), []
    with gf.ExecutionContext() as context:
        context.hooks.on_forward_begin = lambda *args: seen.append(args)
        context.hooks.on_forward_end = lambda *args: seen.append(args)
        y = layer(x)
        context.hooks.on_forward_begin = context.hooks.on_forward_end = None
        layer(x)
    assert [(args[0] is layer, args[1][0] is x) for args in seen] == [(True, True)] * 2
    assert seen[1][2] is y


class Log(gf.Observer):
    def __init__(self):
        super().__init__()
        self.seen = []

    def on_op_end(self, trace):
        self.seen.append(trace)

    def on_op_error(self, trace, error):
        self.seen.append(error)


def test_observers_and_sinks_can_be_written_in_python():
    class Names(gf.Sink):
        def on_trace(self, trace):
            names.append(trace.name)

    w, names, log, tape = gf.Variable(gf.tensor(3.0)), [], Log(), gf.GradientTape()
    with gf.ExecutionContext() as context:
        context.observers.add(log)
        context.sink = gf.CompositeSink([Names(), gf.TapeSink(tape), gf.GraphSink()])
        y = w * w
        with pytest.raises(gf.IndexError):
            y.sum(3)
        assert context.observers.remove(log)
    assert (names, log.seen[0].file, type(log.seen[1])) == (["mul"], __file__, gf.IndexError)
    assert context.session().value(log.seen[0].output_refs[0]).item() == 9
    assert tape.gradient(y, w).item() == 6
    assert len(context.compute_graph().outputs) == 1


def test_record_and_backward():
    x = gf.tensor(3.0)
    context = gf.ExecutionContext.eager()

    def watching():
        tape = gf.GradientTape()
        tape.watch(x)
        return tape

    context.tape_factory = watching
    tape, y = context.record(lambda: x * x)
    assert (context.tape_stack(), context.current_tape(), context.grad(x)) == ([], None, None)
    context.backward(y, x)
    context.backward(y, x, seed=10.0)
    assert (context.grad(x).item(), tape.gradient(y, x).item()) == (66, 6)
    assert context.start_recording() is context.stop_recording()
    with gf.ExecutionContext.tape() as preset:
        gf.exp(x)
        assert [trace.name for trace in preset.current_tape().operations()] == ["exp"]


@pytest.mark.parametrize("way", [lambda f: f, gf.compile])
def test_the_nan_finder_gives_the_python_line(way):
    def f(x):
        root = gf.sqrt(x)
        return (root * 0).sum()

    finder = gf.NanFinder()
    with gf.ExecutionContext() as context:
        context.observers.add(finder)
        with pytest.warns(RuntimeWarning, match="sqrt backward made a NaN"):
            way(gf.grad(f))(gf.zeros(3))
    first = finder.first()
    assert (first.operation, first.backward, first.file) == ("sqrt", True, __file__)
    assert first.line == inspect.getsourcelines(f)[1] + 1


def test_the_profilers_file_has_nested_complete_events(tmp_path):
    name = 'a "name" \\ with\nanything'
    f = gf.compile(lambda x: gf.softmax(x @ x, 1), name=name)
    x, profiler = gf.ones(64, 64), gf.Profiler()
    with gf.ExecutionContext() as context:
        context.observers.add(profiler)
        f(x)
    profiler.save_trace(tmp_path / "trace.json")
    call, *kernels = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert (call["name"], call["cat"]) == (name, "operation")
    assert [kernel["name"] for kernel in kernels] == [
        row.name for row in profiler.rows()[0].kernels
    ]
    assert kernels
    for kernel in kernels:
        assert (kernel["ph"], kernel["pid"], kernel["tid"]) == ("X", call["pid"], call["tid"])
        assert (
            call["ts"] <= kernel["ts"] <= kernel["ts"] + kernel["dur"] <= call["ts"] + call["dur"]
        )
    assert profiler.table().splitlines()[0].split() == [
        "time",
        "share",
        "calls",
        "each",
        "operation",
    ]


def test_sessions_and_their_handles():
    session, w = gf.Session(), gf.Variable(gf.tensor([1.0, 2.0]))
    weights, index = session.use(w), session.input_nat(1)
    y = session.apply(lambda a, i: (a * a)[i], weights, index)
    assert session.value(session.gradient(y, [weights])[0]).tolist() == [0, 4]
    assert len(session.apply(gf.unbind, weights)) == 2
    assert session.make_tensor_ref(0) == weights
    session.reset()
    session.input(gf.ones(1))
    bad = {
        "no_owner": gf.TensorRef(),
        "foreign": gf.Session().input(gf.ones(1)),
        "stale": weights,
        "out_of_range": session.make_tensor_ref(1),
    }
    for kind, ref in bad.items():
        for call in (session.value, session.validate, lambda r: session.apply(pytest.fail, r)):
            with pytest.raises(gf.HandleError) as caught:
                call(ref)
            assert caught.value.kind == kind


def test_backward_takes_the_tape_that_has_the_targets():
    context, w = gf.ExecutionContext.tape(), gf.Variable(gf.tensor(3.0))
    for step in (1, 2):
        with context:
            earlier = w * w
            context.backward(earlier, [w])
        assert context.grad(w).item() == 6 * step
    with context, pytest.raises(gf.AutodiffError, match="targets from one tape"):
        context.backward([earlier, w * 10], [w])


def test_a_context_that_is_left_too_early_ends_with_the_inner_one():
    outer, inner = gf.ExecutionContext(), gf.ExecutionContext()
    before = gf.current_context()
    outer.__enter__()
    with inner, pytest.raises(gf.Error, match="innermost first"):
        outer.__exit__(None, None, None)
    assert gf.current_context() is before


def test_a_sink_can_add_its_traces_to_a_tape():
    tape, x = gf.GradientTape(), gf.tensor(3.0)
    tape.watch(x)

    class Copier(gf.Sink):
        def on_trace(self, trace):
            tape.record_trace(trace)

    context = gf.ExecutionContext()
    context.sink = Copier()
    with context:
        y = x * x
    assert tape.gradient(y, x).item() == 6


def test_a_second_thread_cannot_use_a_session_meanwhile():
    session = gf.Session()
    x = session.input(gf.tensor(3.0))

    def meddle(value):
        with ThreadPoolExecutor(1) as pool, pytest.raises(gf.Error, match="one thread"):
            pool.submit(session.gradient, x, [x]).result()
        return value * value

    assert session.value(session.gradient(session.apply(meddle, x), [x])[0]).item() == 6


def test_numbers_in_a_session():
    session = gf.Session()
    n = session.input_nat(3)
    session.set_nat(n, 4)
    identity = session.identity()
    assert n == session.make_nat_ref(n.id) == gf.NatRef(n.id, identity)
    assert session.get_nat(n) == 4
    session.reset()
    assert session.identity() == gf.RefIdentity(identity.owner, identity.generation + 1)


def test_a_tape_and_a_graph_are_counted_and_cleared():
    w = gf.Variable(gf.ones(1 << 16))
    with gf.ExecutionContext.tape_and_graph() as context:
        y = (w * w).sum()
        context.backward(y, w)
    assert context.grad(w).sum().item() == 1 << 17
    assert len(context.compute_graph().nodes) > 2
    assert context.stats().peak_bytes >= 1 << 19
    context.zero_grad()
    context.reset_stats()
    context.clear_session()
    assert (context.grad(w), context.stats().operations) == (None, 0)
    assert len(context.compute_graph().nodes) == 0
    info = context.memory_info()
    assert min(info.code_bytes, info.plan_bytes, info.cached_bytes) > 0
    assert context.collect_garbage() == info.cached_bytes
    assert context.memory_info().cached_bytes == 0


def test_an_observer_hears_of_a_start_and_a_tape_can_look_away():
    started = []

    class Starts(gf.Observer):
        def on_op_start(self, trace):
            started.append((trace.name, len(trace.outputs)))

    w = gf.Variable(2.0)
    with gf.ExecutionContext() as context, gf.GradientTape(watch_variables=False) as tape:
        context.observers.add(Starts())
        y = gf.exp(w)
        tape.suppress_recording()
        gf.sin(w)
        tape.resume_recording()
        tape.stop()
        gf.cos(w)
    assert started == [("exp", 0), ("sin", 0), ("cos", 0)]
    assert [trace.name for trace in tape.operations()] == ["exp"]
    with pytest.raises(gf.AutodiffError):
        tape.gradient(y, w)


def test_a_large_arena_is_kept_for_the_next_call_until_its_function_is_dropped():
    def loss(x):
        return gf.scan(lambda h, _: (h * h, None), x, length=80)[0].sum()

    def kept():
        return gf.ExecutionContext.memory_info().cached_bytes >> 28

    gradient, x = gf.compile(gf.grad(loss)), gf.full((1 << 20,), 0.5)
    gf.ExecutionContext.collect_garbage()
    for _ in range(2):
        assert not gradient(x).numpy().any()
        assert kept() == 1
    assert gf.ExecutionContext.collect_garbage() >= gradient.stats().arena_bytes
    gradient(x)
    del gradient
    gc.collect()
    assert kept() == 0
