"""What a loaded model does, beside ONNX's own evaluator."""

import copy
import pickle

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_text import dense, dense_by_hand, floats, loaded, parsed, saved

import gradfuse as gf


def ints(*values):
    return np.array(values, np.int64)


def assert_follows(tmp_path, model, inputs, captures=1):
    """Eagerly, and in as many graphs as given, for each of the tuples of inputs."""
    ours, reference = gf.onnx.load(saved(tmp_path, model)), ReferenceEvaluator(model)
    compiled = gf.compile(ours, dynamic=True, fullgraph=True)
    for given in inputs:
        wanted = reference.run(None, dict(zip(reference.input_names, given, strict=True)))
        for function in (ours, compiled) if captures else (ours,):
            found, _ = gf.tree.flatten(function(*map(gf.tensor, given)))
            for a, b in zip(found, wanted, strict=True):
                np.testing.assert_allclose(a.numpy(), b, 1e-5, 1e-6, strict=True)
    assert compiled.stats().captures == captures


CONSTANTS = {
    "zero": ints(0), "one": ints(1), "two": ints(2), "three": ints(3), "four": ints(4),
    "last": ints(-1), "end": ints(2**63 - 1), "start": ints(-(2**63) + 1), "i0": np.int64(0),
    "i1": np.int64(1), "i2": np.int64(2), "pairs": ints(-1, 2), "half": np.float32([0.5, 1.5]),
    "f3": np.float32(3), "yes": np.bool_(True), "table": np.arange(77) % 3,
}  # fmt: skip
WORK_ON_SHAPES = {
    "lookup": """hw = Slice(s, two, four)\n index = Expand(i1, hw)\n h = Slice(s, two, three)
        some = Slice(table, zero, h)\n a = Gather(x, index)\n y = Gather<axis = 3>(a, some)""",
    "reshape": """n = Gather(s, i0)\n h = Gather(s, i2)\n m = Mul(n, h)\n u = Unsqueeze(m, zero)
        t = Concat<axis = 0>(u, last)\n y = Reshape(x, t)""",
    "expand": """r = Shape(s)\n ones = ConstantOfShape<value = int64[1] {1}>(r)
        m = Mul(ones, last)\n e = Equal(s, m)\n t = Where(e, ones, s)
        c = ReduceMean(x, three)\n y = Expand(c, t)""",
    "range": """h = Gather(s, i2)\n r = Range(i0, h, i1)\n f = Cast<to = 1>(r)
        u = Unsqueeze(f, one)\n y = Add(x, u)""",
    "slice": """w = Slice(s, three, four)\n m = Div(w, two)\n y = Slice(x, m, end, three)""",
    "pad": """w = Slice(s, three, four)\n m = Mod(w, four)\n p = Concat<axis = 0>(zero, m, one, w)
        r = Reshape(p, pairs)\n f = Slice(r, last, start, zero, last)\n t = Transpose(f)
        pads = Reshape(t, last)\n axes = Concat<axis = 0>(two, three)
        y = Pad(x, pads, "", axes)""",
    "floats": """hw = Slice(s, two, four)\n f = Cast<to = 1>(hw)\n m = Mul(f, half)
        d = Div(m, f3)\n c = Ceil(d)\n i = Cast<to = 7>(c)\n nc = Slice(s, zero, two)
        t = Concat<axis = 0>(i, nc)\n y = ConstantOfShape<value = float[1] {2}>(t)""",
    "resize": """hw = Slice(s, two, four)\n m = Mul(hw, two)
        y = Resize<mode = "linear", axes = [2, 3]>(x, "", "", m)""",
    "branch": """c = Gather(s, i1)\n e = Equal(c, i1)
        y = If(e) <then_branch = t () => (a) { a = Squeeze(x, one) },
                   else_branch = f () => (b) { b = Identity(x) }>""",
    "loop": """n = Gather(s, i0)
        y, each = Loop(n, yes, x) <body = b (i, c, old) => (d, new, row) {
            d = Identity(c)\n row = Gather(x, i)\n new = Add(old, row) }>""",
    "sequence": """parts = SplitToSequence<axis = 1, keepdims = 0>(x)\n a = SequenceAt(parts, i2)
        more = SequenceInsert(parts, a, i0)
        y = ConcatFromSequence<axis = 1, new_axis = 1>(more)""",
}


@pytest.mark.parametrize("name", WORK_ON_SHAPES)
def test_work_on_shapes_stays_symbolic(tmp_path, name):
    text = f"g (float[n, 3, h, w] x) => (y) {{ s = Shape(x)\n {WORK_ON_SHAPES[name]} }}"
    images = [(floats(2, 3, 8, 6),), (floats(5, 3, 12, 10),), (floats(3, 3, 14, 14),)]
    assert_follows(tmp_path, parsed(text, **CONSTANTS), images)


def test_other_work_on_shapes_fixes_them_and_stays_compiled(tmp_path):
    text = """g (float[n] x) => (y) { s = Shape(x)\n f = Cast<to = 1>(s)\n r = Sqrt(f)
        i = Cast<to = 7>(r)\n t = Concat<axis = 0>(i, i)\n y = Reshape(x, t) }"""
    assert_follows(tmp_path, parsed(text), [(floats(9),), (floats(16),), (floats(9),)], captures=2)


def test_a_loop_until_a_condition(tmp_path):
    text = """g (float[2] x) => (y) { y = Loop("", yes, x) <body = b (i, c, old) => (d, new) {
        new = Mul(old, f3)\n top = ReduceL1<keepdims = 0>(new)
        far = Mul(f3, f3)\n d = Less(top, far) }> }"""
    assert_follows(tmp_path, parsed(text, **CONSTANTS), [(floats(2),), (floats(2) / 100,)])


def test_a_loop_that_grows_its_value_or_slices_by_its_step_is_unrolled(tmp_path):
    text = """g (float[4] x) => (y, z) {
        y = Loop(i2, yes, x) <body = b (i, c, old) => (d, new) {
            d = Identity(c)\n new = Concat<axis = 0>(old, x) }>
        z = Loop(i2, yes, x) <body = b (i, c, old) => (d, new) {
            d = Identity(c)\n u = Unsqueeze(i, zero)\n new = Slice(old, u, end) }> }"""
    assert_follows(tmp_path, parsed(text, **CONSTANTS), [(floats(4),)])


def test_branches_of_different_shapes_read_their_condition(tmp_path):
    text = """g (float[4] x, bool c) => (y) { y = If(c) <
        then_branch = t () => (a) { a = Concat<axis = 0>(x, x) },
        else_branch = f () => (b) { b = Neg(x) }> }"""
    compiled = gf.compile(loaded(tmp_path, text))
    with pytest.warns(RuntimeWarning, match="eager"):
        found = [compiled(gf.ones(4), gf.tensor(holds)).tolist() for holds in (True, False)]
    assert found == [[1] * 8, [-1] * 4]


def test_a_function_takes_attributes_and_their_defaults(tmp_path):
    text = """g (float[3] x) => (y) { a = own.f<slope = 0.5>(x)\n y = own.f(a) }
        <domain: "own", opset_import: ["" : 21]>
        f <slope: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }"""
    assert loaded(tmp_path, text)(gf.tensor([-8.0, 0, 1])).tolist() == [-1, 0, 1]


def test_only_what_was_learned_is_trainable(tmp_path):
    text = """g (float[n, 2, 4, 4] x) => (y) {
        shared = Identity(var)
        a = BatchNormalization(x, scale, shift, mean, shared)
        b = Resize(a, "", factors)\n c = Add(b, epsilon)\n d = Pow(c, power)\n y = Mul(d, gain) }"""
    names = dict.fromkeys(["scale", "shift", "mean", "var"], np.float32([1, 2]))
    names |= {"factors": np.float32([1, 1, 2, 2]), "epsilon": np.float32(1e-5)}
    model = loaded(tmp_path, text, power=np.float32(2), gain=np.float32([3]), **names)
    assert {name for name, _ in model.named_parameters()} == {"scale", "shift", "gain"}
    assert set(model.state_dict()) == {"scale", "shift", "gain", "mean", "var", "epsilon"}
    assert gf.compile(model, fullgraph=True)(gf.ones(3, 2, 4, 4)).shape == (3, 2, 8, 8)


def test_inputs_and_outputs_by_name(tmp_path):
    text = """g (float[2] a, float[2] "b.c") => (sum, "a-b") {
        sum = Add(a, "b.c")\n "a-b" = Sub(a, "b.c") }"""
    model, a, b = loaded(tmp_path, text), gf.tensor([3.0, 4]), np.float32([1, 2])
    for outputs in (
        model(a, b),
        model(a, **{"b.c": b}),
        model({"b.c": b, "a": a}),
        gf.compile(model)(a, gf.tensor(b)),
    ):
        total, difference = outputs
        assert total.tolist() == outputs.sum.tolist() == [4, 6]
        assert (
            difference.tolist()
            == outputs["a-b"].tolist()
            == dict(outputs)["a-b"].tolist()
            == [2, 2]
        )
    assert model.inputs()[1] == ("b.c", gf.float32, (2,))
    with pytest.raises(gf.ShapeError, match="each of the inputs"):
        model(a, a=a)
    with pytest.raises(gf.ShapeError, match='needs the input "b.c"'):
        model(a=a)


def test_a_named_size_has_one_value_in_the_examples(tmp_path):
    text = "g (float[b, n] x, float[n, m] w) => (y) { y = MatMul(x, w) }"
    model = loaded(tmp_path, text)
    assert [x.shape for x in model.example_inputs()] == [(2, 64), (64, 64)]
    assert model.to_program()(gf.ones(1, 3), gf.ones(3, 2)).tolist() == [[3, 3]]


def test_an_error_names_the_node(tmp_path):
    model = loaded(tmp_path, "g (float[n] x) => (y) { [fold] y = Reshape(x, pairs) }", **CONSTANTS)
    with pytest.raises(gf.ShapeError, match='in the node "fold": Reshape: '):
        model(gf.ones(3))


def test_it_is_a_module_like_any_other(tmp_path):
    model, x = gf.onnx.load(saved(tmp_path, dense())), gf.tensor(floats(5, 3))
    untouched, adam = copy.deepcopy(model), gf.optim.Adam(model.parameters(), lr=0.1)

    @gf.compile(fullgraph=True)
    def step(x):
        with gf.GradientTape() as tape:
            loss = gf.mean(model(x) ** 2)
        adam.step(tape.gradient(loss, adam.parameters()))
        return loss

    losses = [step(x).item() for _ in range(30)]
    assert losses[-1] < losses[0] / 5
    assert "not entered" in step.explain(x).check
    np.testing.assert_allclose(untouched(x), dense_by_hand(floats(5, 3)), 1e-5)
    assert set(gf.grad(lambda own: gf.sum(own(x)))(model).state_dict()) == {"weight", "bias"}
    gf.check_grads(gf.nn.cast(untouched, gf.float64), (x.to(gf.float64),), order=2)
    np.testing.assert_allclose(gf.vmap(model)(gf.stack([x, x]))[1], model(x), 1e-5, 1e-6)
    np.testing.assert_allclose(model.to_program()(x[:1]), model(x[:1]), 1e-5, 1e-6)
    with pytest.raises(TypeError, match="Save its weights"):
        pickle.dumps(model)
