import ctypes
import dataclasses
import functools
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import version_1
from cases import CASES, names
from cases.base import gradfuse_inputs, leaves
from test_operations import assert_agree

import gradfuse as gf
from gradfuse import compiler, nn

FIXTURES = Path(__file__).parents[2] / "tests" / "export"


def through_a_file(program, folder):
    program.save(folder / "program.gfp")
    return gf.load_program(folder / "program.gfp")


def linked(program, folder):
    program.emit_object(folder / "model.o")
    subprocess.run(["cc", "-shared", "model.o", "-lm", "-o", "model.so"], cwd=folder, check=True)
    return ctypes.CDLL(folder / "model.so")


def call_in_c(library, inputs, like):
    """For a program with no symbolic sizes ."""

    def blank(x):
        return np.zeros(x.shape, np.uint16) if x.dtype == gf.bfloat16 else np.zeros_like(x.numpy())

    def filled(array, x):
        if x.dtype != gf.bfloat16:
            return gf.tensor(array)
        return gf.tensor(np.asarray(array.astype(np.uint32) << 16).view(np.float32)).to(x.dtype)

    def bits(x):
        if x.dtype != gf.bfloat16:
            return x.numpy()
        return np.asarray(x.to(gf.float32).numpy().view(np.uint32) >> 16, np.uint16)

    given = [bits(x).copy("C") for x in inputs]
    results = [blank(x).copy("C") for x in like]
    workspace = np.empty(library.model_forward_workspace_bytes(), np.uint8)
    pointers = [ctypes.c_void_p(x.ctypes.data) for x in (*given, *results, workspace)]
    assert library.model_forward(*pointers) == 0
    return list(map(filled, results, like))


SAMPLE = [
    (case, "float32" if "float32" in case.dtypes else case.dtypes[0])
    for case in CASES
    if case.exports
]


@pytest.mark.parametrize(("case", "dtype"), SAMPLE, ids=names(SAMPLE))
def test_every_operation_comes_back_from_a_file(case, dtype, tmp_path):
    def run(*inputs):
        return leaves(case.call(gf, *inputs))

    inputs = gradfuse_inputs(case, dtype)
    program = gf.export_program(run, tuple(inputs), dynamic=True, phase=gf.Phase.Train)
    assert_agree(through_a_file(program, tmp_path)(*inputs), run(*inputs))


def draws(case, dtype):
    gf.manual_seed(0)
    first = gf.rand(()).item()
    gf.manual_seed(0)
    case.call(gf, *gradfuse_inputs(case, dtype))
    return gf.rand(()).item() != first


@pytest.mark.parametrize("first", range(0, len(SAMPLE), 100))
def test_every_operation_that_draws_nothing_is_emitted(first, tmp_path):
    batch = [each for each in SAMPLE[first : first + 100] if not draws(*each)]
    inputs = [gradfuse_inputs(*each) for each in batch]

    def run(inputs):
        calls = zip(batch, inputs, strict=True)
        return [x for (case, _), own in calls for x in leaves(case.call(gf, *own))]

    library = linked(gf.export_program(run, (inputs,), phase=gf.Phase.Train), tmp_path)
    expected = run(inputs)
    assert_agree(call_in_c(library, gf.tree.flatten(inputs)[0], expected), expected)


class Coder(nn.Module):
    def __init__(self):
        self.first, self.second = nn.Linear(3, 4), nn.Linear(4, 3)

    def forward(self, x):
        return self.decode(gf.dropout(self.first(x), 0.5))

    @compiler.export
    def decode(self, code):
        return self.second(gf.tanh(code))

    @compiler.overload_method(of="decode")
    def decode_labels(self, labels):
        return self.decode(gf.one_hot(labels, 4).to(gf.float32))


def test_marked_methods_are_entry_points(tmp_path):
    model, x, code, labels = Coder(), gf.randn(5, 3), gf.randn(2, 4), gf.tensor([3, 0])
    examples = {"forward": x, "decode": (code,), "decode_labels": labels}
    program = through_a_file(gf.export_program(model, examples, dynamic=True), tmp_path)
    assert program.entry_points() == ["decode", "forward"]
    assert list(program.weights()) == sorted(dict(gf.named_parameters(model)))
    with gf.PhaseScope(gf.Phase.Eval):
        assert_agree(program(x[:1]), model(x[:1]))
    assert_agree(program.call("decode", code), model.decode(code))
    assert_agree(program.call("decode", labels), model.decode_labels(labels))
    with pytest.raises(gf.Error, match=r"for the methods \['decode', 'decode_labels', 'forward'\]"):
        gf.export_program(model, {"forward": x})


@dataclasses.dataclass
class Pair:
    left: gf.Tensor
    right: gf.Tensor


class Extremes(NamedTuple):
    low: gf.Tensor
    high: gf.Tensor


def test_trees_come_back_and_are_matched_by_path(tmp_path):
    def describe(pair, mode):
        both = gf.stack([pair.left, pair.right])
        return {2: [Extremes(gf.amin(both), gf.amax(both)), None], "mode": (mode, -np.inf, True)}

    one, two = gf.tensor(1.0), gf.tensor(2.0)
    program = through_a_file(gf.export_program(describe, (Pair(one, two), "fast")), tmp_path)
    result = program({"right": one, "left": two}, "fast")
    assert result["mode"] == ("fast", -np.inf, True)
    extremes, nothing = result[2]
    assert (extremes.low.item(), extremes[1].item(), nothing) == (1, 2, None)
    with pytest.raises(gf.ShapeError, match='argument 1 must be "fast", but got "slow"'):
        program(Pair(one, two), "slow")
    with pytest.raises(gf.DTypeError, match="but got a function"):
        program(Pair(one, two), describe)


def test_what_cannot_be_exported_is_named():
    @compiler.allow_in_graph
    def outside(x):
        return x

    x = gf.ones(2)
    with pytest.raises(compiler.GraphCaptureError, match="outside is opaque, so it cannot be exp"):
        gf.export_program(outside, x)
    with pytest.raises(compiler.GraphCaptureError, match=r"cannot read the value of a bool\[\]"):
        gf.export_program(lambda x: x if x.sum() > 0 else -x, x)
    assert gf.export_program(lambda x: compiler.is_exporting(), x)(x) is True
    assert gf.compile(lambda x: compiler.is_exporting())(x) is False


def test_a_python_program_runs_as_c(tmp_path):
    model, x = Coder().first, gf.randn(7, 3)
    gradient = gf.grad(lambda x: gf.sum(gf.gelu(model(x))))
    library = linked(gf.export_program(gradient, x), tmp_path)
    assert_agree(call_in_c(library, [x], [x]), [gradient(x)])
    with pytest.raises(gf.Error, match="must be a C identifier"):
        gf.export_program(gradient, x).emit_object(tmp_path / "my-model.o")


def test_programs_pass_between_the_languages(tmp_path):
    other_language = Path(gf._core.__file__).parents[2] / "tests" / "program_exchange"
    weight = gf.Variable(gf.arange(6).reshape(3, 2).to(gf.float64) / 4)

    def summarize(pair, scale):
        y = gf.tanh(pair.left @ weight) * pair.right
        return Extremes(gf.sum(y * y) * scale, y)

    def pair_of(rows):
        return Pair(gf.randn(rows, 3, dtype=gf.float64), gf.randn(rows, 1, dtype=gf.float64))

    gf.export_program(summarize, (pair_of(4), 0.5), dynamic=True).save(tmp_path / "python.gfp")
    subprocess.run([other_language, tmp_path / "python.gfp", tmp_path / "cpp.gfp"], check=True)
    program = gf.load_program(tmp_path / "cpp.gfp")
    for pair in map(pair_of, (1, 6)):
        assert_agree(program(pair, 0.5), summarize(pair, 0.5))
        found, wanted = (
            gf.hessian(lambda x, f=f, y=pair.right: f(Pair(x, y), 0.5).low)(pair.left)
            for f in (program, summarize)
        )
        assert_agree(found, wanted)


def test_a_file_of_version_1_still_works():
    def value_and_gradient(f, x):
        gf.manual_seed(1)
        return gf.value_and_grad(lambda x: gf.sum(f(x)))(x)

    program, model = gf.load_program(FIXTURES / "version_1.gfp"), version_1.Model()
    assert program.entry_points() == sorted(version_1.EXAMPLES)
    for name, x in [*version_1.EXAMPLES.items(), ("forward", version_1.grid(1, 3))]:
        found = value_and_gradient(functools.partial(program.call, name), x)
        assert_agree(found, value_and_gradient(getattr(model, name), x), "float32")
    assert_agree(program.weights()["calls"].value(), model.calls.value())


def test_a_program_is_no_part_of_a_tree_since_its_weights_would_be_left_out(tmp_path):
    program = gf.export_program(nn.Linear(3, 2), gf.ones(4, 3))
    with pytest.raises(gf.DTypeError, match=r"put its weights\(\) in the tree"):
        gf.io.save(tmp_path / "file", {"body": program})


@pytest.mark.parametrize(
    ("example", "given"),
    [((), (None,)), (([None],), ([],)), (({},), ({"mask": None},)), ((None,), ([],))],
)
def test_nones_and_empty_containers_must_be_the_examples(example, given):
    x = gf.ones(1)
    program = gf.export_program(lambda x, *rest: x + 1, (x, *example))
    assert program(x, *example).item() == 2
    with pytest.raises(gf.ShapeError, match="argument 1"):
        program(x, *given)


def test_equal_tensors_stay_two_weights_and_each_capture_shares_them():
    mean, shift = gf.zeros(3), gf.zeros(3)
    example = compiler.mark_dynamic(gf.ones(2, 3), 0)
    program = gf.export_program(lambda y: (y - mean) * gf.tensor([2.0] * 3) + shift, example)
    assert len(program.weights()) == 3
    program.weights()["constant0"].assign(gf.ones(3))
    assert program(gf.ones(1, 3)).tolist() == program(example)[:1].tolist() == [[0, 0, 0]]
