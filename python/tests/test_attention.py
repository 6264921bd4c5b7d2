"""Attention is one node until the CPU cuts a long one into blocks, under every transform."""

import numpy as np
import pytest

import gradfuse as gf

WAYS = {
    "eager": lambda f: f,
    "compiled": lambda f: gf.compile(f, fullgraph=True),
    "symbolic": lambda f: gf.compile(f, fullgraph=True, dynamic=True),
}


def fused(q, k, v, bias, scale):
    return gf.scaled_dot_product_attention(q, k, v, bias, is_causal=True, scale=scale)


def plain(q, k, v, bias, scale):
    visible = gf.arange(k.shape[-2]) <= gf.arange(q.shape[-2])[:, None]
    scores = gf.where(visible, q @ k.transpose(-1, -2) * scale + bias, -np.inf)
    return gf.softmax(scores, -1) @ v


def inputs(queries, keys):
    rng = np.random.default_rng(0)
    shapes = [(2, queries, 4), (2, keys, 4), (2, keys, 3), (2, queries, keys), ()]
    return tuple(gf.tensor(np.asarray(rng.normal(size=shape))) for shape in shapes)


def gradient(f):
    return gf.grad(lambda given: gf.sin(f(*given)).sum())


TRANSFORMS = {
    "value": lambda f: lambda given: [f(*given)],
    "gradient": gradient,
    "tangent": lambda f: lambda given: gf.jvp(f, given, given),
    "second gradient": lambda f: gf.grad(lambda given: gf.sin(gradient(f)(given)[1]).sum()),
    "gradient of each": lambda f: (
        lambda given: gf.vmap(lambda *own: gradient(f)((*own, given[4])))(*given[:4])
    ),
}


def assert_agree(found, wanted):
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-8, 1e-8)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_blocks_change_no_result(transform, way):
    given = inputs(531, 531)
    assert_agree(
        WAYS[way](TRANSFORMS[transform](fused))(given), TRANSFORMS[transform](plain)(given)
    )


@pytest.mark.parametrize(("queries", "keys"), [(700, 513), (513, 700), (3, 600)])
def test_queries_and_keys_may_differ_in_number(queries, keys):
    given = inputs(queries, keys)
    assert_agree(gf.compile(gradient(fused))(given), gradient(plain)(given))


def test_a_graph_for_long_sequences_serves_short_ones():
    step = gf.compile(gradient(fused), dynamic=True)
    for tokens in (600, 400, 63, 5):
        given = inputs(tokens, tokens)
        assert_agree(step(given), gradient(plain)(given))


def test_a_saved_program_has_the_blocks_and_their_gradient(tmp_path):
    given = inputs(531, 531)
    gf.export_program(fused, given).save(tmp_path / "attention.gfp")
    assert_agree(
        gradient(gf.load_program(tmp_path / "attention.gfp"))(given), gradient(plain)(given)
    )
