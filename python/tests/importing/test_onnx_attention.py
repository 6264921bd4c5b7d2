"""Attention that a file spells as products and a softmax."""

import numpy as np
import pytest
from onnx_text import floats, loaded

import gradfuse as gf

LONG = 520
SPELLINGS = {
    "plain": "s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)",
    "divided": "s = MatMul(q, k) d = Div(s, c) a = Add(d, m) p = Softmax(a) y = MatMul(p, v)",
    "swapped": "s = MatMul(q, k) d = Mul(c, s) a = Add(m, d) p = Softmax(a) y = MatMul(p, v)",
    "filled": """s = MatMul(q, k) a = Add(s, m) p = Softmax(a) n = IsNaN(p) w = Where(n, c, p)
        y = MatMul(w, v)""",
}
LOOKALIKES = {
    "over queries": "s = MatMul(q, k) p = Softmax<axis = -2>(s) y = MatMul(p, v)",
    "a scale for each score": "s = MatMul(q, k) d = Mul(s, m) p = Softmax(d) y = MatMul(p, v)",
    "scores as the divisor": "s = MatMul(q, k) d = Div(c, s) p = Softmax(d) y = MatMul(p, v)",
    "scores used again": """s = MatMul(q, k) p = Softmax(s) o = MatMul(p, v) t = MatMul(s, v)
        y = Add(o, t)""",
    "scores added to themselves": "s = MatMul(q, k) a = Add(s, s) p = Softmax(a) y = MatMul(p, v)",
}


def model_of(folder, nodes, opset=21):
    ports = "float[] q, float[] k, float[] v, float[] m".replace("[]", "[?, ?, ?]")
    return loaded(folder, f"g ({ports}) => (y) {{ {nodes} }}", opset, c=np.float32([0.75]))


def as_written(folder, nodes, opset=21):
    """An `Identity` after the first product keeps the nodes apart."""
    return model_of(
        folder, nodes.replace("s = MatMul(q, k)", "r = MatMul(q, k) s = Identity(r)"), opset
    )


def inputs(length=LONG, masks=2):
    return (
        floats(2, length, 8),
        floats(2, 8, length),
        floats(2, length, 5),
        floats(masks, length, length),
    )


def tensors(arrays):
    return [gf.tensor(each) for each in arrays]


def operations(compiled):
    kernels = compiled.explain(*tensors(inputs())).kernels
    return {operation.lower() for kernel in kernels for operation in kernel.operations}


def assert_close(got, wanted):
    np.testing.assert_allclose(got, wanted, 1e-4, 1e-4)


@pytest.mark.parametrize("length", [7, LONG])
@pytest.mark.parametrize("name", SPELLINGS | LOOKALIKES)
def test_values_are_those_of_the_nodes(tmp_path, name, length):
    nodes, given = (SPELLINGS | LOOKALIKES)[name], tensors(inputs(length))
    model, wanted = model_of(tmp_path, nodes), as_written(tmp_path, nodes)(*given)
    assert_close(model(*given), wanted)
    assert_close(gf.compile(model, dynamic=True, fullgraph=True)(*given), wanted)


@pytest.mark.parametrize("name", SPELLINGS)
def test_gradients_are_those_of_the_nodes(tmp_path, name):
    def gradients(model):
        return gf.grad(lambda given: gf.sum(model(*given) ** 2))(tensors(inputs()))

    wanted = gradients(as_written(tmp_path, SPELLINGS[name]))
    for got, each in zip(gradients(model_of(tmp_path, SPELLINGS[name])), wanted, strict=True):
        np.testing.assert_allclose(got, each, 1e-3, 1e-3)


@pytest.mark.parametrize("name", SPELLINGS)
def test_rows_that_are_all_masked_or_not_numbers(tmp_path, name):
    q, k, v, m = inputs()
    m[0, 3], m[1, 4, 1:], q[0, 5, 0], m[1, 6, 2], v[1, 0, 1] = (
        -np.inf,
        -np.inf,
        np.nan,
        np.inf,
        np.nan,
    )
    given = tensors((q, k, v, m))
    assert_close(
        model_of(tmp_path, SPELLINGS[name])(*given), as_written(tmp_path, SPELLINGS[name])(*given)
    )


def test_a_mask_can_have_more_examples_than_the_queries(tmp_path):
    q, k, v, m = inputs(masks=3)
    given, nodes = tensors((q[:1], k[:1], v[:1], m)), SPELLINGS["divided"]
    assert_close(model_of(tmp_path, nodes)(*given), as_written(tmp_path, nodes)(*given))


def test_an_old_softmax_spans_the_queries_too(tmp_path):
    given, nodes = tensors(inputs()), SPELLINGS["plain"]
    assert_close(model_of(tmp_path, nodes, 11)(*given), as_written(tmp_path, nodes, 11)(*given))


@pytest.mark.parametrize("name", SPELLINGS)
def test_long_attention_is_one_operation(tmp_path, name):
    assert operations(gf.compile(model_of(tmp_path, SPELLINGS[name]))) == {"attention"}


def test_a_long_input_after_short_ones_is_one_operation(tmp_path):
    compiled = gf.compile(model_of(tmp_path, SPELLINGS["plain"]), dynamic=True)
    for length in (7, 9):
        compiled(*tensors(inputs(length)))
    assert operations(compiled) == {"attention"}


def test_a_program_from_a_short_example_takes_long_inputs(tmp_path):
    model, given = model_of(tmp_path, SPELLINGS["divided"]), tensors(inputs())
    program = gf.export_program(model, tuple(tensors(inputs(7))), dynamic=True)
    assert_close(program(*given), model(*given))


@pytest.mark.parametrize("length", [7, LONG])
def test_an_error_names_the_node_of_the_file(tmp_path, length):
    q, k, v, m = inputs(length)
    model = model_of(tmp_path, SPELLINGS["plain"].replace("y =", "[mix] y ="))
    with pytest.raises(gf.ShapeError, match='^in the node "mix": MatMul'):
        model(*tensors((q, k, v[:, 1:], m)))
