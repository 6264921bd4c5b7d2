"""A compiled call gives what the plain call would give, whatever the function reads."""

import collections
import dataclasses
import enum
import functools
import gc
import io
import itertools
import json
import os
import random
import sys
import time
import types
import weakref

import numpy as np
import pytest
from cases import CASES
from cases.base import gradfuse_inputs, leaves

import gradfuse as gf

ONE = gf.ones(1)


class Entries:
    """Counts how often a function's code starts, in a way that the function cannot see."""

    def __init__(self, function):
        self.code, self.count = function.__code__, 0

    def __enter__(self):
        sys.setprofile(self.note)
        return self

    def __exit__(self, *_):
        sys.setprofile(None)

    def note(self, frame, event, _):
        self.count += event == "call" and frame.f_code is self.code


# Each source defines `read()`, which gives 2, and `change()`, after which it gives 3.
PLACES = {
    "helper's global": "k = 2\ndef read(): return k\ndef change():\n global k\n k = 3",
    "shadowed builtin": "def read(): return abs(-2)\n"
    "def change():\n global abs\n abs = lambda _: 3",
    "helper's cell": "def make(k):\n def change():\n  nonlocal k\n  k = 3\n"
    " return lambda: k, change\nread, change = make(2)",
    "default": "def read(k=[2]): return k[0]\ndef change(): read.__defaults__[0][0] = 3",
    "code": "def read(): return 2\ndef change(): read.__code__ = (lambda: 3).__code__",
    "function attribute": "def read(): return read.k\nread.k = 2\ndef change(): read.k = 3",
    "list": "k = [[2]]\ndef read(): return k[0][0]\ndef change(): k[0][0] = 3",
    "length": "k = [0, 0]\ndef read(): return len(k)\ndef change(): k.append(0)",
    "dict": "k = {}\ndef read(): return k.get('a', 2)\ndef change(): k['a'] = 3",
    "set": "k = {2}\ndef read(): return max(k)\ndef change(): k.add(3)",
    "deque": "k = collections.deque([2], 1)\ndef read(): return k[0]\ndef change(): k.append(3)",
    "order": "k = collections.OrderedDict(a=3, b=2)\ndef read(): return [*k.values()][-1]\n"
    "def change(): k.move_to_end('a')",
    "user dict": "k = collections.UserDict(a=2)\ndef read(): return k['a']\n"
    "def change(): k['a'] = 3",
    "array": "k = np.full(3, 2.0)\ndef read(): return k.mean()\ndef change(): k[1] = 5",
    "array as a tensor": "k = np.full(1, 2.0)\ndef read(): return gf.tensor(k)\n"
    "def change(): k[0] = 3",
    "view": "k = np.full(4, 2.0)\nv = k[::2]\ndef read(): return v[1]\ndef change(): k[2] = 3",
    "tensor": "k = [gf.tensor(2.0)]\ndef read(): return k[0]\ndef change(): k[0] = k[0] + 1",
    "attribute": "class C: pass\nc = C()\nc.k = 2\ndef read(): return c.k\ndef change(): c.k = 3",
    "class attribute": "class B: k = 2\nclass C(B): pass\nc = C()\ndef read(): return c.k\n"
    "def change(): B.k = 3",
    "new attribute": "class C: k = 2\nc = C()\ndef read(): return c.k\ndef change(): c.k = 3",
    "class": "class B: k = 2\nclass C: k = 3\nc = B()\ndef read(): return c.k\n"
    "def change(): c.__class__ = C",
    "method": "class C:\n def k(self): return 2\nc = C()\ndef read(): return c.k()\n"
    "def change(): C.k = lambda self: 3",
    "slot": "class C: __slots__ = ['k']\nc = C()\nc.k = 2\ndef read(): return c.k\n"
    "def change(): c.k = 3",
    "property": "class C:\n _k = 2\n k = property(lambda self: self._k)\nc = C()\n"
    "def read(): return c.k\ndef change(): c._k = 3",
    "operator": "class C:\n k = 2\n def __getitem__(self, _): return self.k\nc = C()\n"
    "def read(): return c[0]\ndef change(): c.k = 3",
    "getattr": "class C: pass\nc = C()\nc.ab = 2\ndef read(): return getattr(c, 'AB'.lower())\n"
    "def change(): c.ab = 3",
    "format": "class C: pass\nc = C()\nc.k = 2\ndef read(): return int('{0.k}'.format(c))\n"
    "def change(): c.k = 3",
    "match": "class C: pass\nc = C()\nc.k = 2\ndef read():\n match c:\n  case C(k=v): return v\n"
    "def change(): c.k = 3",
    "namespace": "c = types.SimpleNamespace(k=[2])\ndef read(): return c.k[0]\n"
    "def change(): c.k[0] = 3",
    "dataclass": "@dataclasses.dataclass\nclass C: k: int = 2\nc = C()\n"
    "def read(): return dataclasses.replace(c).k\ndef change(): c.k = 3",
    "enum": "E = enum.Enum('E', {'A': 2, 'B': 3})\nk = [E.A]\ndef read(): return k[0].value\n"
    "def change(): k[0] = E.B",
    "enum's value": "E = enum.Enum('E', {'A': [2]})\ndef read(): return E.A.value[0]\n"
    "def change(): E.A.value[0] = 3",
    "name": "def ab(): pass\ndef read(): return len(ab.__name__)\n"
    "def change(): ab.__name__ = 'abc'",
    "item as attribute": "class C: __getitem__ = object.__getattribute__\nc = C()\nc.k = 2\n"
    "def read(): return c['k']\ndef change(): c.k = 3",
    "forward": "class C(gf.nn.Module):\n def forward(self): return 2\nread = C()\n"
    "def change(): C.forward = lambda self: 3",
    "forward's default": "k = [2]\nclass C(gf.nn.Module):\n def forward(self, k=k): return k[0]\n"
    "read = C()\ndef change(): k[0] = 3",
    "base's forward": "class B(gf.nn.Module):\n def forward(self): return 2\n"
    "class C(B):\n def forward(self): return super().forward()\nread = C()\n"
    "def change(): B.forward = lambda self: 3",
    "dispatch": "get = functools.singledispatch(lambda _: 2)\ndef read(): return get(0)\n"
    "def change(): get.register(int, lambda _: 3)",
    "module": "m = types.ModuleType('m')\nm.k = 2\ndef read(): return m.k\ndef change(): m.k = 3",
    "partial": "k = [2]\nread = functools.partial(lambda k: k[0], k)\ndef change(): k[0] = 3",
    "bound builtin": "k = {0: 2}\nget = k.get\ndef read(): return get(0)\ndef change(): k[0] = 3",
    "compiled helper": "k = [2]\nread = gf.compile(lambda: gf.ones(1) * k[0])\nread()\n"
    "def change(): k[0] = 3",
    "region": "k = [2]\nread = gf.compiler.nested_compile_region(lambda: gf.ones(1) * k[0])\n"
    "def change(): k[0] = 3",
    "loop": "k = [2]\n"
    "def read(): return gf.scan(lambda h, _: (h * k[0], None), gf.ones(1), None, 1)[0]\n"
    "def change(): k[0] = 3",
}
# No snapshot can hold these, so the body is entered in each call.
HIDDEN_PLACES = {
    "iterator": "k = itertools.repeat(2)\ndef read(): return next(k)\n"
    "def change():\n global k\n k = itertools.repeat(3)",
    "generator": "v = [2]\ndef g():\n while True: yield v[0]\nk = g()\n"
    "def read():\n for each in k: return each\ndef change(): v[0] = 3",
    "file": "k = io.StringIO('2')\ndef read(): return int(k.getvalue())\n"
    "def change(): k.write('3')",
    "environment": "os.environ['K_'] = '2'\ndef read(): return int(os.environ['K_'])\n"
    "def change(): os.environ['K_'] = '3'",
    "cache": "get = functools.cache(lambda: [2])\ndef read(): return get()[0]\n"
    "def change(): get()[0] = 3",
    "shared memory": "k = np.full(1, 2.0)\nt = gf.from_dlpack(k)\ndef read(): return t\n"
    "def change(): k[0] = 3",
    "record": "k = np.full(1, 2, [('a', 'f4')])[0]\ndef read(): return float(k['a'])\n"
    "def change(): k['a'] = 3",
    "large array": "k = np.full(1 << 18, 2.0)\ndef read(): return k[5]\ndef change(): k[5] = 3",
    "globals": "k = 2\ndef read(): return globals()['k']\ndef change():\n global k\n k = 3",
}


@pytest.mark.parametrize("place", PLACES | HIDDEN_PLACES)
def test_a_change_in_any_place_is_followed(place, monkeypatch):
    monkeypatch.setenv("K_", "")
    modules = (collections, dataclasses, enum, functools, io, itertools, os, types)
    names = {module.__name__: module for module in modules} | {"gf": gf, "np": np}
    names["__name__"] = __name__
    exec((PLACES | HIDDEN_PLACES)[place] + "\ndef f(x): return x * read()", names)
    compiled = gf.compile(names["f"], fullgraph=True)
    with Entries(names["f"]) as entries:
        results = [compiled(ONE).item() for _ in range(3)]
        names["change"]()
        results += [compiled(ONE).item() for _ in range(3)]
    assert results == [2, 2, 2, 3, 3, 3]
    assert entries.count == (2 if place in PLACES else 6)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: random.random(),
        lambda: np.random.rand(),
        lambda: getattr(np, "random").rand(),  # noqa: B009
        lambda rng=np.random.default_rng(0): rng.normal(),  # noqa: B008
        lambda: time.perf_counter_ns() % 2**40,
        lambda: __import__("random").random(),
        functools.partial(random.uniform, 0, 1),
        itertools.count().__next__,
    ],
)
def test_a_clock_or_a_random_number_is_new_in_each_call(draw):
    f = gf.compile(lambda x: x * draw(), fullgraph=True)
    assert len({f(ONE.to(gf.float64)).item() for _ in range(20)}) == 20
    assert f.stats().captures == 2


def test_effects_happen_in_each_call_unless_it_is_frozen(capsys):
    log, count = [], 0

    def f(x):
        nonlocal count
        count += 1
        log.append(len(log))
        return x * count

    live, frozen, printing = gf.compile(f), gf.compile(f, frozen=True), gf.compile(lambda: print(1))
    assert [live(ONE).item() for _ in range(3)] == [1, 2, 3]
    assert [frozen(ONE).item() for _ in range(3)] == [4, 4, 4]
    assert log == [0, 1, 2, 3]
    printing(), printing()
    assert capsys.readouterr().out == "1\n1\n"


def test_a_frozen_function_follows_only_its_own_rebound_names():
    rates, shift = [2.0], 0
    f = gf.compile(lambda x: x * rates[0] + shift, frozen=True)
    f(ONE)
    rates[0] = 3.0
    assert f(ONE).item() == 2
    shift = 1
    assert f(ONE).item() == 4


class Net(gf.nn.Module):
    def __init__(self):
        self.layers = [gf.nn.Linear(2, 2), gf.nn.Sequential(gf.nn.Dropout(0.0), gf.tanh)]
        self.scale, self.log = 2.0, io.StringIO()

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x * self.scale


def test_a_module_follows_its_layers_and_is_entered_only_after_a_change():
    net, x = Net(), gf.ones(2)
    compiled = gf.compile(net, fullgraph=True)
    changes = [
        lambda: None,
        lambda: setattr(net, "scale", 3.0),
        lambda: net.layers.__setitem__(0, gf.nn.Linear(2, 2)),
        lambda: setattr(net.layers[0], "bias", None),
        lambda: setattr(net.layers[1][0], "p", 1.0),
        net.eval,
        lambda: net.layers.append(gf.relu),
    ]
    for change in changes:
        change()
        with Entries(Net.forward) as entries:
            results = [compiled(x) for _ in range(3)]
        assert entries.count == 1
        np.testing.assert_allclose(results[-1], net(x), 1e-6)


def test_what_a_module_argument_calls_is_followed(monkeypatch):
    shift = [1.0]
    net = gf.nn.Sequential(lambda x: x + shift[0])
    f = gf.compile(lambda net, x: net(x))
    assert f(net, ONE).item() == 2
    shift[0] = 2.0
    assert f(net, ONE).item() == 3


def test_state_that_the_body_rebinds_is_kept():
    class Cache(gf.nn.Module):
        def __init__(self):
            self.cache, self.seen = gf.zeros(0), []

        def forward(self, x):
            self.cache = gf.concat([self.cache, x])
            self.seen.append(x.sum() * 2)
            return self.cache.sum()

    cache = Cache()
    f = gf.compile(cache)
    assert [f(gf.ones(4)).item() for _ in range(3)] == [4, 8, 12]
    assert [each.item() for each in cache.seen] == [8, 8, 8]
    with pytest.warns(RuntimeWarning, match="a tensor that it closes over"):
        assert [f(gf.ones(4)).item() for _ in range(9)][-1] == 48


def test_a_size_that_the_body_stores_keeps_the_value_of_that_call():
    state = types.SimpleNamespace(count=0, sizes=[])

    @gf.compile(fullgraph=True)
    def share(x):
        state.count += x.shape[0]
        state.sizes.append(x.shape[0])
        return x.sum() / state.count

    sizes = range(2, 30)
    for size, count in zip(sizes, itertools.accumulate(sizes), strict=True):
        assert share(gf.ones(size)).item() == pytest.approx(size / count)
    assert state.sizes == list(sizes)
    assert share.stats().captures <= 3


def test_the_attributes_of_a_compiled_module_are_the_modules():
    layer = gf.nn.Linear(1, 1)
    model = gf.compile(layer)
    assert model.weight is layer.weight
    model(ONE)
    model.weight, model.bias = gf.Variable(gf.zeros((1, 1))), gf.Variable(ONE * 5)
    assert model(ONE).item() == layer(ONE).item() == 5


def test_a_dataclass_keeps_what_was_set_beside_its_fields():
    @dataclasses.dataclass
    class Model:
        w: gf.Tensor
        scale = 1.0

        def __post_init__(self):
            self.settings = types.SimpleNamespace(gain=2.0)

    def loss(model):
        return (model.w * model.scale * model.settings.gain).sum()

    model, compiled = Model(ONE), gf.compile(loss)
    assert compiled(model).item() == 2
    model.scale = 3.0
    assert compiled(model).item() == gf.grad(loss)(model).w.item() == 6
    model.settings.gain = 5.0
    assert compiled(model).item() == 15


def test_changing_an_argument_through_another_name_raises():
    settings = {"gain": 2.0}

    @gf.compile
    def step(given, x):
        settings["gain"] += 1
        return x * given["gain"]

    with pytest.raises(gf.Error, match="argument"):
        step(settings, ONE)


def test_changing_what_a_waiting_opaque_function_reads_raises():
    state = types.SimpleNamespace(gain=2.0)
    scale = gf.compiler.allow_in_graph(lambda x: x * state.gain, out_shapes=lambda x: x)

    @gf.compile
    def twice(x):
        y = scale(x)
        state.gain += 1
        return scale(y)

    with pytest.raises(gf.compiler.GraphCaptureError, match=r"runs after the body.*gain"):
        twice(ONE)


def test_garbage_that_holds_stand_ins_makes_no_outputs():
    def f(x):
        cycle = [gf.exp(x)]
        cycle.append(cycle)
        return cycle[0].sum()

    gc.disable()
    try:
        assert gf.compile(f).explain(ONE).graph.count("return %") == 1
        assert "," not in gf.compile(f).explain(ONE).graph.splitlines()[-1]
    finally:
        gc.enable()


def test_a_rate_that_changes_in_each_call_needs_two_captures():
    settings = types.SimpleNamespace(lr=0.0)

    def step(w, decay):
        return w - settings.lr * gf.grad(lambda w: (w * w).sum())(w) - decay * w

    compiled = gf.compile(step, fullgraph=True, recompile_limit=1)
    ours = plain = gf.tensor([1.0, 2.0])
    for i in range(100):
        settings.lr = 0.1 / (i + 1)
        ours, plain = compiled(ours, 1e-3 * i), step(plain, 1e-3 * i)
    assert ours.tolist() == plain.tolist()
    assert compiled.stats().captures == 2


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"k": 3}, "k in the closure's state is 3, and was 2"),
        ({"t": -ONE}, None),
        ({"v": gf.Variable(5.0)}, None),
        ({"f": gf.cos}, "f in the closure's state has changed"),
        ({"inner": 5}, "inner in the closure's state is 5, and was 1"),
        ({"name": "b"}, None),
    ],
)
def test_a_change_beside_loops_regions_and_effects_is_followed_and_named(change, reason):
    state = {"k": 2, "t": ONE, "v": gf.Variable(1.0), "f": gf.sin, "name": "a", "inner": 1}
    seen = []
    region = gf.compiler.nested_compile_region(lambda x: x + state["inner"])
    log = gf.compiler.disable(lambda n: seen.append(n.item()))

    def f(x, n):
        log(n)
        y = gf.scan(lambda c, _: (state["f"](c), None), x * state["k"], length=2)[0]
        return region(y) + state["t"] + state["v"], state["name"]

    compiled = gf.compile(f, dynamic=True, fullgraph=True)
    for n in range(4):
        state |= change if n == 2 else {}
        arguments = gf.ones(2 + n), gf.tensor(n)
        (ours, name), (plain, plain_name) = compiled(*arguments), f(*arguments)
        assert (ours.tolist(), name) == (plain.tolist(), plain_name)
    assert seen == [0, 0, 1, 1, 2, 2, 3, 3]
    assert compiled.explain(*arguments).recompiles == ([reason] if reason else [])


def test_hooks_run_in_each_call():
    layer, seen = gf.nn.Linear(1, 1), []
    f = gf.compile(layer)
    f(ONE)
    with gf.ExecutionContext() as context:
        context.hooks.on_forward_end = lambda module, inputs, output: seen.append(output)
        f(ONE), f(ONE)
    assert [each.item() for each in seen] == [layer(ONE).item()] * 2


def test_another_tracer_is_left_at_work():
    rates, lines = [2.0], []
    f = gf.compile(lambda x: x * rates[0])

    def tracer(frame, event, _):
        lines.append(frame.f_code.co_name)

    sys.settrace(tracer)
    try:
        f(ONE)
        rates[0] = 3.0
        assert (f(ONE).item(), sys.gettrace()) == (3, tracer)
    finally:
        sys.settrace(None)
    assert lines.count("<lambda>") == 2


@pytest.mark.parametrize("of", [lambda n: 2 if type(n) is int else 3, lambda n: len(json.dumps(n))])
def test_code_that_could_tell_a_symbolic_size_gets_plain_ones(of):
    f = gf.compile(lambda x: x * of(x.shape[0]))
    assert [f(gf.ones(n))[0].item() for n in (4, 15, 6)] == [of(4), of(15), of(6)]


def test_explain_says_why_the_body_is_entered():
    assert "not entered" in gf.compile(lambda x: x + 1).explain(ONE).check
    explanation = gf.compile(lambda x: x + time.time()).explain(ONE)
    assert explanation.check.endswith("because it uses time.time")
    assert explanation.check_seconds > 0


@pytest.mark.filterwarnings("ignore:.*runs eagerly")
@pytest.mark.parametrize("name", sorted({case.name for case in CASES}))
def test_one_function_tells_each_use_of_an_operation_from_the_others(name):
    """A call skips an operation whose key is the same, so no argument may be left out of that."""
    case = None
    f = gf.compile(lambda *inputs: case.call(gf, *inputs), backend="eager", recompile_limit=999)
    for case in 2 * [each for each in CASES if each.name == name]:
        inputs = gradfuse_inputs(case, case.dtypes[-1])
        gf.manual_seed(0)
        expected = case.call(gf, *inputs)
        gf.manual_seed(0)
        for ours, plain in zip(leaves(f(*inputs)), leaves(expected), strict=True):
            assert (ours.dtype, ours.shape) == (plain.dtype, plain.shape)
            np.testing.assert_allclose(ours.to(gf.float64), plain.to(gf.float64), 1e-5, 1e-5)


class Trainer:
    def __init__(self, kind):
        mark = gf.compiler.disable(self.note, out_shapes=lambda x: None)
        region = gf.compiler.nested_compile_region(self.double)
        self.step = {
            "method": gf.compile(self.double),
            "frozen": gf.compile(lambda x: self.double(x), frozen=True),
            "mark": gf.compile(lambda x: (mark(x), x * 2)[1]),
            "region": gf.compile(lambda x: region(x)),
            "backend": gf.compile(lambda x: x * 2, backend=self.backend),
            "argument": functools.partial(gf.compile(lambda f, x: f(x)), self.double),
        }[kind]

    def double(self, x):
        return x * 2

    def note(self, x):
        pass

    def backend(self, graph, inputs, options):
        return lambda inputs: (self, graph.run(inputs))[1]


@pytest.mark.parametrize("kind", ["method", "frozen", "mark", "region", "backend", "argument"])
def test_a_trainer_that_its_compiled_function_refers_to_is_freed(kind):
    trainer = Trainer(kind)
    assert [trainer.step(ONE).item() for _ in range(2)] == [2, 2]
    del trainer
    gc.collect()
    assert not any(type(each) is Trainer for each in gc.get_objects())


def test_a_tape_keeps_what_a_collected_function_needs_for_its_gradient():
    trainer = Trainer("backend")
    with gf.GradientTape() as tape:
        tape.watch(ONE)
        y = trainer.step(ONE)
    alive = weakref.ref(trainer.step)
    del trainer
    gc.collect()
    assert alive() is None
    assert tape.gradient(y, ONE).item() == 2
    del tape
    gc.collect()
