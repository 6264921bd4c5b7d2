"""The collector frees what refers to itself through the library's objects."""

import gc
import weakref

import pytest

import gradfuse as gf


class Owner(gf.nn.Module):
    def forward(self, x):
        return x * 2


class Watcher(gf.Observer):
    def __init__(self, owner):
        super().__init__()
        self.owner = owner


class Drain(gf.Sink):
    def __init__(self, owner):
        super().__init__()
        self.owner = owner

    def on_trace(self, trace):
        pass


def with_context(change):
    def tie(owner):
        owner.context = gf.ExecutionContext()
        change(owner.context, owner)
        with owner.context:
            owner(gf.ones(1))

    return tie


def record_double(tape, owner):
    x = gf.ones(1)
    tape.watch(x)
    y = gf.tensor([2.0])
    tape.record_operation("double", [x], [y], lambda upstream, *_: [owner(upstream[0])])
    return x, y


def flattened_lambda(owner):
    others = [owner]
    owner.act = lambda x: others[0](x)
    owner.structure = gf.tree.flatten(owner)[1]


def backward_function(owner):
    with gf.GradientTape() as owner.outer, gf.GradientTape() as owner.inner:
        record_double(owner.inner, owner)
    owner.copy = owner.inner.copy()


def tape_of_a_context(owner):
    owner.context = gf.ExecutionContext.tape()
    with owner.context:
        record_double(owner.context.current_tape(), owner)


def constant_result(owner):
    owner.constant = gf.compiler.assume_constant_result(lambda who: [who, owner])
    gf.compile(lambda x: x * len(owner.constant(owner)))(gf.ones(1))


def nested_output(owner):
    owner.cache = {}
    owner.nested = gf.compile_nested_output(
        lambda x, act: {"y": act(x), "act": act},
        lambda flat_f, inputs: owner.cache.setdefault(0, flat_f)(inputs),
    )
    owner.nested(gf.ones(1), lambda x: owner(x))


TIES = {
    "lambda": flattened_lambda,
    "observer": with_context(lambda c, owner: c.observers.add(Watcher(owner))),
    "sink": with_context(lambda c, owner: setattr(c, "sink", gf.CompositeSink([Drain(owner)]))),
    "hook": with_context(lambda c, owner: setattr(c.hooks, "on_forward_end", lambda *_: owner)),
    "factory": with_context(lambda c, owner: setattr(c, "tape_factory", owner.forward)),
    "backward function": backward_function,
    "tape of a context": tape_of_a_context,
    "constant result": constant_result,
    "nested output": nested_output,
}


@pytest.mark.parametrize("tie", TIES)
def test_a_cycle_is_freed(tie):
    owner = Owner()
    TIES[tie](owner)
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    gc.collect()
    assert alive() is None


def test_a_structure_keeps_its_classes_only_while_it_lasts():
    class Local(gf.nn.Module):
        pass

    structure = gf.tree.flatten(Local())[1]
    alive = weakref.ref(Local)
    del Local
    gc.collect()
    assert type(gf.tree.unflatten(structure, [])) is alive()
    del structure
    gc.collect()
    assert alive() is None


def test_a_backward_function_lasts_as_long_as_any_tape_has_it():
    owner = Owner()
    alive = weakref.ref(owner)
    with gf.GradientTape() as tape:
        x, y = record_double(tape, owner)
    copy = tape.copy()
    del tape, owner
    gc.collect()
    assert copy.gradient(y, x).item() == 2
    copy.clear()
    assert alive() is None


def test_the_default_context_keeps_its_hooks():
    seen = []
    gf.current_context().hooks.on_forward_begin = lambda *_: seen.append(1)
    try:
        gc.collect()
        Owner()(gf.ones(1))
    finally:
        gf.current_context().hooks.on_forward_begin = None
    assert seen == [1]
