import pytest
from cases import RUNS, names
from cases.base import assert_close, broadcast, gradfuse_inputs, leaves, reversed_with_gaps
from on_gpu import STRIDE
from random_programs.comparison import compare
from random_programs.devices import factories_on
from random_programs.generator import generate

import gradfuse as gf


@pytest.mark.parametrize(("case", "dtype"), RUNS[::STRIDE], ids=names(RUNS[::STRIDE]))
def test_each_case_agrees_with_the_reference(case, dtype, gpu):
    def run(*inputs):
        return case.call(gf, *inputs)

    ways = (run, gf.compile(run, fullgraph=True), gf.compile(run, dynamic=True, fullgraph=True))
    for layout in (None, reversed_with_gaps, broadcast) if dtype == "float32" else (None,):
        reference = gf.compile(run, backend="reference", fullgraph=True)
        expected = leaves(reference(*gradfuse_inputs(case, dtype, layout)))
        with factories_on(gpu):
            inputs = gradfuse_inputs(case, dtype, layout)
            results = [leaves(way(*inputs)) for way in ways]
        for result in results:
            for found, wanted in zip(result, expected, strict=True):
                assert found.device == gpu
                name = wanted.dtype.name.rstrip("_")
                assert_close(found, name, wanted.shape, wanted.to(gf.float64).numpy())


@pytest.mark.parametrize("seed", range(0, 300, STRIDE))
def test_random_programs_agree_with_the_reference(seed, gpu):
    program = generate(seed)
    with factories_on(gpu):
        assert compare(program).mismatch is None, program
