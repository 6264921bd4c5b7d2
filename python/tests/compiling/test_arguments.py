"""The body of a compiled function can tell its arguments apart as the plain function can."""

import dataclasses
import types

import numpy as np
import pytest

import gradfuse as gf

ONE = gf.ones(1)


@dataclasses.dataclass(eq=False)
class Record:
    w: gf.Tensor


MAKERS = {
    "module": lambda: gf.nn.Linear(1, 1),
    "dataclass": lambda: Record(gf.ones(1)),
    "variable": lambda: gf.Variable(gf.ones(1)),
}


@pytest.mark.parametrize("make", [*MAKERS.values(), lambda: gf.ones(1)], ids=[*MAKERS, "tensor"])
@pytest.mark.parametrize("others", [0, 100])
def test_an_object_that_is_passed_twice_is_one_object(make, others):
    f = gf.compile(lambda _, p, inside: ONE * (2 if p is inside["q"] else 3), fullgraph=True)
    a, b, rest = make(), make(), [gf.ones(1) for _ in range(others)]
    pairs = [(a, a), (a, b), (b, b), (b, a)]
    assert [f(rest, p, {"q": q}).item() for p, q in pairs] == [2, 3, 2, 3]


def test_a_tensor_that_is_passed_twice_gets_both_gradients():
    f = gf.compile(lambda p, q: (2 * p + 3 * q).sum())
    assert gf.grad(lambda x: f(x, x))(ONE).item() == 5
    assert [g.item() for g in gf.grad(f, argnums=(0, 1))(ONE, ONE)] == [2, 3]


def test_a_layer_that_a_module_has_twice_is_one_layer():
    f = gf.compile(lambda model: ONE * len({id(layer) for layer in model}))
    a, b = gf.nn.Linear(1, 1), gf.nn.Linear(1, 1)
    assert [f(gf.nn.Sequential(a, second)).item() for second in (a, b)] == [1, 2]


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
@pytest.mark.parametrize("order", [(0, 1, 0, 1), (1, 1, 0, 0)])
def test_an_argument_is_the_object_that_the_function_closes_over(make, order):
    chosen, other = objects = make(), make()
    f = gf.compile(lambda given: ONE * (2 if given is chosen else 3), fullgraph=True)
    assert [f(objects[i]).item() for i in order] == [2 + i for i in order]
    chosen = other
    assert [f(objects[i]).item() for i in order] == [3 - i for i in order]


def test_a_module_is_found_in_a_table_of_modules():
    layers = [gf.nn.Linear(1, 1) for _ in range(3)]
    scales = {layers[0]: 2, layers[1]: 3}
    f = gf.compile(lambda layer: ONE * scales.get(layer, 5), fullgraph=True)
    assert [f(layer).item() for layer in layers * 2] == [2, 3, 5] * 2


def test_a_method_of_any_class_can_be_compiled():
    class Spring:
        def __init__(self, stiffness):
            self.stiffness, self.x = stiffness, gf.ones(1)

        @gf.compile(fullgraph=True)
        def step(self):
            self.x = self.x * self.stiffness
            return self.x

    soft, hard = Spring(2), Spring(3)
    assert [each.step().item() for each in (soft, hard, soft, hard)] == [2, 3, 4, 9]
    assert soft.x.item() == 4


def test_a_settings_object_is_a_live_argument():
    f = gf.compile(lambda x, settings: x * settings.scale, fullgraph=True)
    settings = types.SimpleNamespace(scale=2)
    assert f(ONE, settings).item() == 2
    settings.scale = 3
    assert f(ONE, settings).item() == 3
    with pytest.raises(TypeError, match="Convert an array"):
        f(np.ones(1), settings)
