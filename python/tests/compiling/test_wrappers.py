"""Wrappers as trees, the settings that a module may hold, and its modes."""

import argparse
import functools
import pathlib
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradfuse as gf
from gradfuse import compiler, nn

WRAPS = {
    "compile": gf.compile,
    "checkpoint": gf.checkpoint,
    "vmap": gf.vmap,
    "region": compiler.nested_compile_region,
    "nested output": lambda f: gf.compile_nested_output(f, lambda flat_f, inputs: flat_f(inputs)),
    "allow_in_graph": compiler.allow_in_graph,
    "disable": compiler.disable,
    "assume_constant_result": compiler.assume_constant_result,
    "substitute_in_graph": lambda f: compiler.substitute_in_graph(f, lambda *args, **kwargs: None),
    "jacrev": gf.jacrev,
    "method": lambda f: f.forward,
    "partial": functools.partial,
    "several": lambda f: gf.checkpoint(functools.partial(gf.vmap(f.forward))),
}
X = gf.tensor([[1.0, 2.0], [3.0, -1.0]])


def paths(tree):
    return [path for path, _ in gf.tree.flatten_with_path(tree)]


def same(a, b):
    return np.allclose(a.numpy(), b.numpy(), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("wrap", WRAPS)
def test_a_wrapper_has_the_leaves_and_paths_of_its_layer(wrap, tmp_path):
    layer, other = nn.Linear(2, 2), nn.Linear(2, 2)
    wrapper = WRAPS[wrap](layer)
    assert paths(nn.Sequential(gf.relu, wrapper)) == ["1.weight", "1.bias"]
    gf.io.save(tmp_path / "model", wrapper)
    gf.io.load_into(WRAPS[wrap](other), tmp_path / "model")
    assert same(other.weight, layer.weight)
    assert gf.parameters(nn.cast(wrapper, gf.float64))[0].dtype == gf.float64


@pytest.mark.parametrize("wrap", WRAPS)
def test_a_rebuilt_wrapper_calls_the_rebuilt_layer(wrap):
    wrapper = WRAPS[wrap](nn.Linear(2, 2))
    before = wrapper(X)
    copy = gf.clone(wrapper)
    for weight in gf.parameters(copy):
        weight *= 2
    assert same(copy(X), before * 2) and same(wrapper(X), before)


@pytest.mark.parametrize("wrap", ["compile", "checkpoint", "vmap", "region", "several"])
def test_a_wrapper_is_differentiated_passed_and_exported(wrap):
    layer = nn.Linear(2, 2)
    gradient = gf.grad(lambda model: model(X).square().sum())
    found = gf.tree.flatten(gradient(WRAPS[wrap](layer)))[0]
    assert same(found[0], gradient(layer).weight)

    apply = gf.compile(lambda model, x: model(x), fullgraph=True)
    for each in (layer, nn.Linear(2, 2)):
        assert same(apply(WRAPS[wrap](each), X), each(X))
    assert apply.stats().captures == 1
    assert set(gf.export_program(WRAPS[wrap](layer), X).weights()) == {"weight", "bias"}


def test_settings_are_part_of_a_wrappers_structure():
    layer = nn.Linear(2, 2)
    apply = gf.compile(lambda model: model(X))
    assert same(apply(gf.vmap(layer, out_axes=1)), apply(gf.vmap(layer)).T)


def test_a_partial_has_the_weights_among_its_arguments():
    layer, scale = nn.Linear(2, 2), gf.Variable(2.0)
    f = functools.partial(lambda m, mask, x, k: m(x) * mask * k, layer, gf.ones(2), k=scale)
    assert paths(f) == ["0.weight", "0.bias", "k"]
    assert same(gf.clone(f)(X), layer(X) * 2)


class SelfReferring(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(2, 2)
        self.parts = nn.Sequential(gf.checkpoint(self.block), lambda x: self.layer(x))

    def block(self, x):
        return self.layer(x)

    def forward(self, x):
        return self.parts(x)


def test_a_module_may_hold_its_own_methods_and_lambdas():
    model = SelfReferring()
    assert [path for path, _ in gf.named_parameters(model)] == ["layer.weight", "layer.bias"]
    found = gf.compile(gf.grad(lambda m: m(X).sum()))(model).layer.weight
    assert same(found, gf.grad(lambda m: m(m(X)).sum())(model.layer).weight)


def test_a_function_that_hides_weights_is_refused(tmp_path):
    layer = nn.Linear(2, 2)
    model = nn.Sequential(gf.checkpoint(lambda x: layer(x)), nn.Linear(2, 1))
    for use in (gf.parameters, gf.clone, functools.partial(gf.io.save, tmp_path / "model")):
        with pytest.raises(gf.DTypeError, match="would be lost"):
            use(model)
    with pytest.raises(gf.Error, match="would be empty"):
        gf.io.save(tmp_path / "model", gf.compile(gf.relu))
    assert not (tmp_path / "model").exists()
    assert len(gf.parameters([layer, model])) == 4
    assert same(gf.compile(lambda m: m(X))(model), model(X))


class Plain:
    pass


class Configured(nn.Module):
    def __init__(self, settings):
        self.layer, self.settings = nn.Linear(2, 2), settings


@pytest.mark.parametrize(
    "settings",
    [
        *(types.SimpleNamespace(k=2), argparse.Namespace(k=2), Plain(), pathlib.Path("a")),
        *({1}, b"a", np.int64(1), np.ones(2), range(2), threading.Lock()),
    ],
    ids=lambda settings: type(settings).__name__,
)
def test_a_module_may_hold_settings(settings):
    model = Configured([settings])
    assert len(gf.parameters(model)) == 2
    assert gf.clone(model).settings[0] is settings
    assert same(gf.compile(lambda m: m.layer(X))(model), model.layer(X))


def test_a_variable_hidden_in_settings_is_refused():
    model = Configured(Plain())
    model.settings.tied = model.layer.weight
    assert len(gf.parameters(model)) == 2
    model.settings.deep = {"a": [types.SimpleNamespace(head=nn.Linear(2, 1))]}
    for use in (gf.parameters, gf.tree.flatten, gf.grad(lambda m: m.layer(X).sum())):
        with pytest.raises(gf.DTypeError, match="a Plain is a static part"):
            use(model)


class Noise(nn.Module):
    def forward(self, x):
        return gf.dropout(x, 1.0)


def drops_all(y):
    return y.abs().sum().item() == 0


def test_a_mode_reaches_wrapped_modules_and_holds_on_every_thread():
    norm = nn.BatchNorm1d(2)
    model = gf.checkpoint(nn.Sequential(norm.forward, gf.checkpoint(Noise())))
    assert model.eval() is model
    with ThreadPoolExecutor(1) as pool:
        assert not drops_all(pool.submit(model, X).result())
        pool.submit(norm.forward, X).result()
    assert norm.num_batches_tracked.item() == 0
    with pytest.raises(gf.Error, match="wraps a plain function"):
        gf.compile(lambda x: norm(x)).eval()


def test_a_mode_outranks_a_scope_until_the_module_follows_it_again():
    model = nn.Sequential(nn.BatchNorm1d(2), Noise())
    with gf.PhaseScope(gf.Phase.Eval):
        model[1].train()
        assert drops_all(model(X)) and not model.is_training()
        assert model[0].num_batches_tracked.item() == 0
        assert not drops_all(model.follow_phase()(X))
    assert drops_all(model(X))


def test_a_mode_travels_with_an_argument_and_stays_out_of_checkpoints():
    model, other = (nn.Sequential(nn.BatchNorm1d(2), nn.Dropout(1.0)) for _ in range(2))
    apply = gf.compile(lambda m: m(X))
    assert drops_all(apply(model)) and not drops_all(apply(model.eval()))
    assert paths(model) == paths(other) and len(model) == 2
    assert not gf.tree.map(gf.add, model, other).is_training()
