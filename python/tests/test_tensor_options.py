"""Real-valued options take tensors and variables, and give them their gradients."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import pytest

import gradfuse as gf

X = gf.tensor([[-1.0, 0.5], [0.3, -0.2]], dtype=gf.float64)
LABELS = gf.tensor([1, 0])
Use = Callable[[Any], gf.Tensor]

USES: dict[str, Use] = {
    "attention": lambda s: gf.scaled_dot_product_attention(X, X, X, scale=s),
    "causal attention": lambda s: gf.scaled_dot_product_attention(X, X, X, is_causal=True, scale=s),
    "leaky_relu": lambda s: gf.leaky_relu(X, s),
    "elu": lambda s: gf.elu(X, s),
    "softplus": lambda s: gf.softplus(X, s),
    "pad": lambda s: gf.pad(X, (1, 2, -1, 1), value=s),
    "linspace start": lambda s: gf.linspace(s, 3, 4, dtype=gf.float64),
    "linspace end": lambda s: gf.linspace(0, s, 4, dtype=gf.float64),
    "layer_norm": lambda s: gf.layer_norm(X, 2, eps=s),
    "rms_norm": lambda s: gf.rms_norm(X, 2, eps=s),
    "group_norm": lambda s: gf.group_norm(X, 1, eps=s),
    "batch_norm": lambda s: gf.batch_norm(X, None, None, training=True, eps=s),
    "label_smoothing": lambda s: gf.cross_entropy(X, LABELS, label_smoothing=s),
    "var": lambda s: gf.var(X, correction=s),
    "std": lambda s: gf.std(X, correction=s),
}
each_use = pytest.mark.parametrize("use", USES.values(), ids=USES.keys())


def real(value: Any) -> gf.Tensor:
    return gf.tensor(value, dtype=gf.float64)


def slope_of(use: Use, at: float) -> float:
    """By central differences, with the option as a plain number."""
    return (use(at + 1e-6).square().sum() - use(at - 1e-6).square().sum()).item() / 2e-6


@each_use
def test_a_tensor_acts_as_its_number(use: Use) -> None:
    for given in (real(0.4), real([0.4]), gf.Variable(real(0.4)), Fraction(2, 5), np.array(0.4)):
        np.testing.assert_allclose(use(given).numpy(), use(0.4).numpy(), rtol=1e-14)


@each_use
def test_a_tensor_gets_its_gradient_in_each_mode(use: Use) -> None:
    def loss(s: Any) -> gf.Tensor:
        return use(s).square().sum()

    found = [
        gf.grad(loss)(real(0.4)),
        gf.grad(loss)(gf.Variable(real(0.4))),
        gf.compile(gf.grad(loss), fullgraph=True)(real(0.4)),
        gf.jvp(loss, (real(0.4),), (real(1.0),))[1],
        gf.vmap(gf.grad(loss))(real([0.1, 0.4]))[1],
    ]
    assert [each.item() for each in found] == pytest.approx([slope_of(use, 0.4)] * 5, rel=1e-6)


@each_use
def test_backward_of_takes_the_trace_of_a_tensor_option(use: Use) -> None:
    option = real(0.4)
    with gf.GradientTape() as tape:
        result = use(option)
    (trace,) = tape.operations()
    assert "tensor" in trace.attributes.values()
    found = gf.backward_of(trace.name, [2 * result], trace.outputs, trace.inputs, trace.attributes)
    assert found[-1].item() == pytest.approx(slope_of(use, 0.4), rel=1e-6)


@each_use
def test_an_option_needs_one_element(use: Use) -> None:
    with pytest.raises(gf.ShapeError, match="a tensor with one element"):
        use(real([0.1, 0.2]))


def test_the_scale_of_long_attention_gets_its_gradient() -> None:
    q = gf.sin(gf.arange(1200, dtype=gf.float64)).reshape(600, 2)

    def use(s: Any) -> gf.Tensor:
        return gf.scaled_dot_product_attention(q, q, q, is_causal=True, scale=s)

    found = gf.grad(lambda s: use(s).square().sum())(real(0.4))
    assert found.item() == pytest.approx(slope_of(use, 0.4), rel=1e-6)


def test_only_constant_padding_takes_a_tensor() -> None:
    with pytest.raises(gf.Error, match="only constant padding takes a value"):
        gf.pad(X, (1, 1), mode="reflect", value=real(0.0))


@pytest.mark.parametrize(
    "use",
    [
        lambda s: gf.dropout(X, s, training=False),
        lambda s: gf.linalg.vector_norm(X, s),
        lambda s: gf.scaled_dot_product_attention(X, X, X, dropout_p=s),
        lambda s: gf.batch_norm(X, None, None, training=True, momentum=s),
    ],
)
def test_a_parameter_with_no_gradient_refuses_a_differentiated_tensor(use: Use) -> None:
    assert use(real(0.5)).shape == use(0.5).shape
    with pytest.raises(gf.AutodiffError, match="takes only a float"):
        gf.grad(lambda s: use(s).sum())(real(0.5))
