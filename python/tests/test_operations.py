import pytest
from cases import CASES, REFUSED, RUN_NAMES, RUNS, assert_close, gradfuse_inputs

import gradfuse as gf

NOT_OPERATIONS = {
    *("tensor", "from_dlpack", "clone", "parameters", "named_parameters", "promote_types"),
    *("grad", "value_and_grad", "compile"),
    *("manual_seed", "default_generator", "get_num_threads", "set_num_threads"),
}


def public_functions():
    values = {name: value for name, value in vars(gf).items() if not name.startswith("_")}
    return {n: v for n, v in values.items() if callable(v) and not isinstance(v, type)}


def test_every_operation_has_a_case():
    assert public_functions().keys() - NOT_OPERATIONS | {"to"} == {case.name for case in CASES}


def test_every_function_has_a_docstring():
    for name, function in public_functions().items():
        assert function.__doc__.rstrip().endswith("."), name


@pytest.mark.parametrize(("case", "dtype"), RUNS, ids=RUN_NAMES)
def test_eager_and_compiled_agree_with_the_reference(case, dtype):
    def run(*inputs):
        return case.call(gf, *inputs)

    inputs = gradfuse_inputs(case, dtype)
    expected = gf.compile(run, backend="reference", fullgraph=True)(*inputs)
    name = expected.dtype.name.rstrip("_")
    for way in (run, gf.compile(run, fullgraph=True), gf.compile(run, dynamic=True)):
        assert_close(way(*inputs), name, expected.shape, expected.to(gf.float64).numpy())


@pytest.mark.parametrize(("call", "shapes", "message"), REFUSED)
def test_bad_arguments_are_named(call, shapes, message):
    for way in (call, gf.compile(lambda _, *inputs: call(gf, *inputs))):
        with pytest.raises(gf.Error, match=message):
            way(gf if way is call else None, *map(gf.ones, shapes))
