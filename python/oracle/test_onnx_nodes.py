"""ONNX's own tests of its operators. A model may be refused when it is loaded, for a reason that
docs/onnx.md gives. None may fail later, or give another result. A few expect more digits than the
steps of their own graphs keep. Those do not count as passing, but must be within rounding."""

import collections
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import gradfuse as gf

MANUAL = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text()
# The number of a draw depends on the library, so only dtypes and shapes compare.
RANDOM = ("bernoulli", "training_dropout")
# Compiled, these read values, since the sizes of their results depend on those.
READS_VALUES = {"Compress", "Loop", "NonMaxSuppression", "NonZero", "RoiAlign", "Unique"}
COMPILED_SHARE = 8


def in_default_domain(case):
    return not any(node.domain for node in case.model.graph.node)


def array_of(value):
    return (
        onnx.numpy_helper.to_array(value)
        if isinstance(value, onnx.TensorProto)
        else np.asarray(value)
    )


def is_narrow(array):
    return array.dtype.type.__module__ == "ml_dtypes"


def tensor_of(array, dtype):
    return gf.tensor(array.astype(np.float32) if is_narrow(array) else array).to(dtype)


def assert_same(found, wanted, case, roundings):
    found, _ = gf.tree.flatten(found)
    for a, b in zip(found, map(array_of, wanted), strict=True):
        assert a.shape == b.shape
        assert is_narrow(b) or a.numpy().dtype == b.dtype
        if any(word in case.name for word in RANDOM):
            continue
        if is_narrow(b):
            # ONNX's own runner allows two roundings of this type.
            rtol = max(case.rtol, 2**-6) if b.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(a.to(gf.float32), b.astype(np.float32), rtol, case.atol)
        elif b.dtype.kind in "biu":
            np.testing.assert_array_equal(a, b)
        else:
            atol = max(case.atol, roundings * float(np.finfo(b.dtype).eps))
            np.testing.assert_allclose(a, b, case.rtol, atol)


def with_fixed_settings(case, arrays):
    """The model with initializers for its small inputs but the first, as an exporter has them."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    takes_sizes = (
        model.graph.node[0].op_type in ("ConstantOfShape", "Range", "MelWeightMatrix")
        or "window" in case.name
    )
    for position, (port, array) in enumerate(zip(case.model.graph.input, arrays, strict=True)):
        if array.size <= 16 and (position > 0 or takes_sizes):
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, port.name))
    return model


def run(case, path, compiles, roundings=0):
    [(inputs, wanted)] = case.data_sets
    path.write_bytes(case.model.SerializeToString())
    model = gf.onnx.load(path)
    arrays = [array_of(value) for value in inputs]
    named = {
        port.name: tensor_of(x, port.dtype) for port, x in zip(model.inputs(), arrays, strict=True)
    }
    assert_same(model(named), wanted, case, roundings)
    if compiles and not READS_VALUES & {node.op_type for node in case.model.graph.node}:
        path.write_bytes(with_fixed_settings(case, arrays).SerializeToString())
        model = gf.onnx.load(path)
        assert_same(
            gf.compile(model, fullgraph=True)(*(named[p.name] for p in model.inputs())),
            wanted,
            case,
            roundings,
        )


@pytest.mark.parametrize("part", range(2))
def test_operators(part, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in load_model_tests(kind="node") if in_default_domain(case)][part::2]
    refused, rounded, failures = collections.Counter(), [], []
    for position, case in enumerate(cases):
        try:
            given = case, tmp_path / "model.onnx", position % COMPILED_SHARE == 0
            try:
                run(*given)
            except AssertionError:
                run(*given, roundings=4)
                rounded.append(case.name)
        except (AssertionError, gf.Error) as error:
            heading, *lines = str(error).splitlines()
            if heading.endswith("has what is not supported:"):
                refused[tuple(line.strip().partition(":")[0] for line in lines)] += 1
            else:
                failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    passed = len(cases) - refused.total() - len(rounded) - len(failures)
    print(f"{passed} of {len(cases)} pass. Within rounding: {rounded}. Refused: {refused}")
    assert not failures, "\n".join(failures)
    assert passed >= 0.93 * len(cases)
    for reason in {reason for reasons in refused for reason in reasons}:
        if reason.startswith("the operator"):
            assert f"`{reason.split()[-1]}`" in MANUAL
