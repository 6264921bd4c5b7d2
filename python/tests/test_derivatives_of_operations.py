"""Every operation under the transforms, from the one table of cases."""

import numpy as np
import pytest
from cases import CASES, LIBRARY, names, numbers
from cases.base import gradfuse_inputs, leaves

import gradfuse as gf

RANDOM = (
    "rand",
    "randn",
    "randint",
    "randperm",
    "multinomial",
    "dropout",
    *(case.name for case in numbers.SAMPLERS),
)
# A Cholesky factor reads one triangle, but its derivative is that among symmetric matrices.
UNLIKE_THEIR_VALUES = ("detach", "linalg.cholesky", "linalg.cholesky_ex", "nextafter")
RUNS = [
    (case, "float64")
    for case in CASES
    if case.inputs
    and not case.special
    and {"float32", "float64"} & {*case.dtypes}
    and case.name not in RANDOM
]


def off_kinks(case):
    """The inputs, moved off ties and zeros, and which of them vary."""
    rng = np.random.default_rng(2)
    inputs = gradfuse_inputs(case, "float64")
    varying = [i for i, spec in enumerate(case.inputs) if not isinstance(spec, np.ndarray)]
    for i in varying:
        inputs[i] = inputs[i] + gf.tensor(np.asarray(rng.uniform(0.05, 0.2, inputs[i].shape)))
    return inputs, varying


def detaches(case):
    """Whether the case itself keeps a gradient from an input, as from the weights of a loss."""
    code = case.call.__code__
    options = [cell.cell_contents for cell in case.call.__closure__ or ()]
    return "detach" in code.co_names or any(
        isinstance(o, dict) and ("padding_idx" in o or "training" in o) for o in options
    )


def is_finite(case, inputs):
    return all(y.to(gf.float64).isfinite().all() for y in leaves(case.call(gf, *inputs)))


def in_domain(case):
    """As `off_kinks`, with small positive inputs for a function that needs them."""
    inputs, varying = off_kinks(case)
    if not is_finite(case, inputs):
        inputs = [x.abs() / 4 if i in varying else x for i, x in enumerate(inputs)]
    return inputs, varying


CANDIDATES = [r for r in RUNS if r[0].name not in UNLIKE_THEIR_VALUES and not detaches(r[0])]
SMOOTH = [run for run in CANDIDATES if is_finite(run[0], in_domain(run[0])[0])]


def test_only_reductions_of_nothing_and_a_singular_matrix_have_no_finite_result():
    assert {case.name for case, _ in SMOOTH} == {case.name for case, _ in CANDIDATES}
    assert len(CANDIDATES) - len(SMOOTH) == 7


@pytest.mark.parametrize(("case", "dtype"), SMOOTH, ids=names(SMOOTH))
def test_two_derivatives_in_both_modes_agree_with_finite_differences(case, dtype):
    inputs, varying = in_domain(case)

    def run(*values):
        given = dict(zip(varying, values, strict=True))
        results = leaves(case.call(gf, *(given.get(i, x) for i, x in enumerate(inputs))))
        return [y for y in results if y.dtype == gf.float64]

    for way in (run, gf.compile(run, fullgraph=True)):
        gf.check_grads(way, [inputs[i] for i in varying], 2, rtol=1e-4)
    if varying and any(case is each for each in LIBRARY):
        batch = [gf.stack([inputs[i], inputs[i] * 0.999]) for i in varying]
        gf.check_grads(gf.compile(gf.vmap(run), fullgraph=True), batch, 2, rtol=1e-4)


@pytest.mark.parametrize(("case", "dtype"), RUNS, ids=names(RUNS))
def test_vmap_agrees_with_a_loop(case, dtype):
    inputs, varying = off_kinks(case)

    def run(*values):
        return leaves(case.call(gf, *values))

    everything = range(len(inputs))
    for mapped in dict.fromkeys([tuple(everything), *((i,) for i in everything)]):
        lanes = [
            [
                x * (1 - lane / 64) if i in varying and i in mapped else x
                for i, x in enumerate(inputs)
            ]
            for lane in range(3)
        ]
        batch = [
            gf.stack([lane[i] for lane in lanes], -1) if i in mapped else inputs[i]
            for i in everything
        ]
        found = gf.vmap(run, [-1 if i in mapped else None for i in everything], randomness="same")(
            *batch
        )
        for actual, *wanted in zip(found, *(run(*lane) for lane in lanes), strict=True):
            tolerance = 1e-11 if actual.dtype == gf.float64 else 1e-5
            np.testing.assert_allclose(
                actual.numpy(), gf.stack(wanted).numpy(), tolerance, tolerance, strict=True
            )
