import threading
import xml.dom.minidom

import numpy as np
import pytest
from cases import names
from cases.base import leaves
from random_programs.generator import generate
from random_programs.sparsity import as_vector, compare_sparse, difference
from test_derivatives_of_operations import RUNS, in_domain

import gradfuse as gf
from gradfuse import sparse

RNG = np.random.default_rng(0)


def doubles(*shape):
    return gf.tensor(RNG.normal(size=shape))


def stored(derivative):
    """The pattern as a dense array of bools."""
    pattern = derivative.pattern()
    dense = np.zeros(pattern.shape, bool)
    dense[pattern.rows().numpy(), pattern.columns.numpy()] = True
    return dense


def banded(x):
    return x[:-2] * x[1:-1] - gf.sin(x[2:])


def bordered(x):
    """Its Jacobian has a dense row and a dense column."""
    return gf.concat([banded(x) * x[0], gf.var(x)[None]])


def looked_up(x, steps):
    def step(state, k):
        table, count = state
        return (gf.index_put(table, (k + 1,), gf.sin(table[k + 1]) * x[count]), count + 1), table[0]

    return gf.scan(step, (x, gf.tensor(0)), gf.arange(steps))[0][0]


def halved(x):
    return gf.while_loop(
        lambda y: gf.abs(y[0]) > 0.01, lambda y: y * y[1] / (2 + y[1] ** 2), x * x + 1
    )


def integrated(x):
    return gf.solvers.odeint(lambda t, y: gf.sin(y[::-1]), x, [0, 1])[-1]


INDICES = gf.tensor([3, 3, 0, 7, 11])
# Each with the most sweeps that it may take. All their entries are non-zero at most points.
STRUCTURES = {
    "a band": (banded, 3),
    "a dense row and column": (bordered, 6),
    "lookups": (lambda x: x[INDICES] * x[INDICES[::-1] // 2], 3),
    "sums into bins": (lambda x: gf.index_add(gf.zeros_like(x), 0, INDICES, x[:5] * x[5:10]), 4),
    "overwritten elements": (lambda x: gf.index_put(x, (INDICES,), x[:5] ** 2), 1),
    "a convolution": (
        lambda x: gf.conv2d(x.reshape(1, 1, 4, 6), x[:4].reshape(1, 1, 2, 2) ** 2),
        12,
    ),
    "a product with a diagonal": (
        lambda x: gf.diag(x[:12]) @ x[12:] + gf.eye(12).to(x.dtype) @ x[:12],
        2,
    ),
    "a running sum in rows": (lambda x: gf.cumsum(x.reshape(8, 3) ** 2, 1), 3),
    "a batch of solves": (
        lambda x: gf.linalg.solve(x.reshape(4, 2, 3)[..., :2], x.reshape(4, 2, 3)[..., 2:]),
        6,
    ),
    "a transform of rows": (lambda x: gf.fft.fft(gf.exp(x * 1j).reshape(8, 3)).abs(), 3),
    "lookups in a loop": (lambda x: looked_up(x, 20), 2),
    "loops of any length": (lambda x: gf.vmap(halved)(x.reshape(12, 2)), 2),
    "integrations": (lambda x: gf.vmap(integrated)(x.reshape(12, 2)), 2),
    "roots": (lambda x: gf.vmap(lambda a: gf.solvers.root(lambda r: r**3 + r - a, a))(x), 1),
    "a cut gradient": (lambda x: x * gf.detach(x.sum()) + gf.floor(x[0]), 1),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_the_pattern_is_tight_and_takes_few_sweeps(name):
    f, most_sweeps = STRUCTURES[name]
    jacobian, x = sparse.jacobian(f, gf.zeros(24, dtype=gf.float64)), doubles(24)
    dense = gf.jacfwd(f)(x).reshape(-1, 24)
    np.testing.assert_allclose(jacobian(x).to_dense(), dense, atol=1e-12)
    np.testing.assert_array_equal(stored(jacobian), dense.numpy() != 0)
    assert sum(jacobian.sweeps()) <= most_sweeps


@pytest.mark.parametrize("name", STRUCTURES)
def test_the_hessian_of_each_structure_is_the_dense_one(name):
    f = STRUCTURES[name][0]
    assert difference(lambda x: f(x).flatten(), gf.zeros(24).double(), doubles(24), 1e-9) is None


@pytest.mark.parametrize(("case", "dtype"), RUNS[::5], ids=names(RUNS[::5]))
def test_operations_have_their_dense_derivatives(case, dtype):
    inputs, varying = in_domain(case)
    if not varying or not 0 < inputs[varying[0]].numel() < 600:
        return

    def f(x):
        given = [x if i == varying[0] else other for i, other in enumerate(inputs)]
        return as_vector(leaves(case.call(gf, *given)))

    point = inputs[varying[0]]
    assert difference(f, gf.zeros_like(point), point, 1e-5) is None


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_random_programs_have_their_dense_derivatives(first):
    verdicts = {seed: compare_sparse(generate(seed)) for seed in range(first, first + 20)}
    assert sum(map(bool, verdicts.values())) >= 5
    assert not {seed: found for seed, found in verdicts.items() if found and found.mismatch}


def test_the_pattern_holds_for_both_sides_of_a_branch_and_any_number():
    def f(x, flag, factor):
        chosen = gf.cond(x[0] > 0, lambda: x[1], lambda: x[2])
        return gf.stack([chosen, gf.where(flag, x[3], x[0]), factor * x[1], x[gf.argmax(x)]])

    jacobian = sparse.jacobian(f, gf.ones(4), gf.tensor(True), 0.0)
    wanted = [[0, 1, 1, 0], [1, 0, 0, 1], [0, 1, 0, 0], [1, 1, 1, 1]]
    for factor in (0.0, 2.0, 3.0, 0.0):
        arguments = gf.tensor([-1.0, 0, 5, 0]), gf.tensor(False), factor
        np.testing.assert_array_equal(jacobian(*arguments).to_dense(), gf.jacfwd(f)(*arguments))
        np.testing.assert_array_equal(stored(jacobian), wanted)


def test_a_custom_rule_decides_the_pattern():
    mixed = gf.custom_jvp(gf.round)
    mixed.defjvp(lambda primals, tangents: (gf.round(primals[0]), gf.roll(tangents[0], 1)))
    found = sparse.jacobian(mixed, gf.ones(3))(gf.ones(3)).to_dense()
    np.testing.assert_array_equal(found, np.roll(np.eye(3), 1, 0))


def test_the_pattern_is_found_again_when_indices_or_sizes_change():
    closed = {"index": gf.tensor([0, 1])}
    variable = gf.Variable(gf.tensor([2, 2]), trainable=False)
    array = np.array([1, 0])

    def f(x, index):
        return x[index] * x[closed["index"]] + x[variable]

    jacobian = sparse.jacobian(f, gf.ones(5), gf.from_dlpack(array))
    changes = [
        lambda: None,
        lambda: array.put(0, 4),
        lambda: closed.update(index=gf.tensor([3, 3])),
        lambda: variable.assign(gf.tensor([0, 1])),
    ]
    for size, change in zip((5, 5, 5, 7), changes, strict=True):
        change()
        arguments = doubles(size), gf.from_dlpack(array)
        np.testing.assert_allclose(jacobian(*arguments).to_dense(), gf.jacfwd(f)(*arguments))


def test_under_compile_other_indices_raise():
    jacobian = sparse.jacobian(lambda x, index: x[index] ** 2, gf.ones(4), gf.tensor([1, 2]))
    entries = []

    @gf.compile(fullgraph=True)
    def product(x, index):
        entries.append(1)
        return jacobian(x, index) @ x

    assert product(gf.arange(4.0), gf.tensor([1, 2])).tolist() == [2, 8]
    with pytest.raises(gf.IndexError, match="indices that its pattern was found for"):
        product(gf.arange(4.0), gf.tensor([0, 2]))


def test_values_are_differentiated_mapped_and_exported(tmp_path):
    scale = gf.Variable(doubles())
    jacobian = sparse.jacobian(lambda x: bordered(x * scale), doubles(30))
    x, v = doubles(30), doubles(30)

    def through(product):
        with gf.GradientTape() as tape:
            tape.watch(x)
            total = gf.sum(gf.sin(product(x)))
        return tape.gradient(total, [x, scale])

    dense = gf.jacfwd(lambda x: bordered(x * scale))
    for found, wanted in zip(
        through(lambda x: jacobian(x) @ v), through(lambda x: dense(x) @ v), strict=True
    ):
        np.testing.assert_allclose(found, wanted)
    xs = doubles(3, 30)
    np.testing.assert_allclose(
        gf.vmap(lambda x: jacobian(x).to_dense())(xs), gf.vmap(dense)(xs), atol=1e-13
    )
    gf.export_program(lambda x: jacobian(x).values, (x,)).save(tmp_path / "values.gfp")
    np.testing.assert_allclose(gf.load_program(tmp_path / "values.gfp")(v), jacobian(v).values)


def test_a_compiled_caller_sees_what_the_function_closes_over():
    settings = {"factor": 2.0}
    jacobian = sparse.jacobian(lambda x: settings["factor"] * x, gf.ones(2))
    values = gf.compile(lambda x: jacobian(x).values, fullgraph=True)
    for settings["factor"] in (2.0, 3.0, 4.0):
        assert values(gf.ones(2)).tolist() == [settings["factor"]] * 2


@pytest.mark.parametrize(
    ("triangle", "part"), [("both", np.array), ("lower", np.tril), ("upper", np.triu)]
)
def test_a_hessian_with_a_dense_row_and_its_triangles(triangle, part):
    def f(x):
        return gf.sum(banded(x) ** 2) * x[0]

    x = doubles(200)
    hessian = sparse.hessian(f, x, triangle=triangle)
    np.testing.assert_allclose(hessian(x).to_scipy().toarray(), part(gf.hessian(f)(x)), atol=1e-11)
    with pytest.raises(gf.ShapeError, match="to_scipy: needs one matrix"):
        gf.vmap(hessian)(gf.stack([x, x])).to_scipy()
    assert sum(hessian.sweeps()) <= 8


def test_trees_are_columns_and_rows_in_the_order_of_their_leaves():
    def f(x):
        return {"area": x[0] * x[1], "copy": x[1][::-1]}

    found = sparse.jacobian(f, (2.0, gf.ones(2)))((5.0, gf.tensor([3.0, 4.0])))
    assert found.shape == (4, 3) and found.row_starts.tolist() == [0, 2, 4, 5, 6]
    assert found.columns.tolist() == [0, 1, 0, 2, 2, 1]
    assert found.values.tolist() == [3, 5, 4, 5, 1, 1]


def test_a_large_problem_takes_as_few_sweeps_and_has_a_small_picture():
    jacobian = sparse.jacobian(bordered, gf.zeros(200_000))
    assert jacobian.sweeps() == sparse.jacobian(bordered, gf.zeros(100)).sweeps()
    picture = jacobian.pattern().to_svg()
    assert len(picture) < 20_000
    assert xml.dom.minidom.parseString(picture).documentElement.tagName == "svg"


def test_a_picture_has_a_run_for_neighbouring_entries():
    assert "d='M0 0h3v1h-3zM1 1h3v1h-3z'" in sparse.jacobian(banded, gf.ones(4)).pattern().to_svg()


def test_more_than_64_colours_and_none():
    weights, x = doubles(100, 100), doubles(100)
    np.testing.assert_allclose(sparse.jacobian(lambda x: weights @ x, x)(x).to_dense(), weights)
    empty = sparse.hessian(gf.sum, x)(x)
    assert empty.values.shape == (0,) and not (empty @ x).any()


def test_a_result_with_no_numbers_has_no_rows():
    assert sparse.jacobian(lambda x: x[:0], gf.ones(3))(gf.ones(3)).to_dense().shape == (0, 3)


def test_a_matrix_multiplies_arrays_and_is_no_tuple():
    matrix = sparse.jacobian(lambda x: 2 * x, gf.ones(2))(gf.ones(2))
    assert (matrix @ np.array([1.0, 3.0])).tolist() == [2, 6]
    with pytest.raises(TypeError):
        2 * matrix


def test_a_mask_that_is_closed_over_picks_rows_and_is_live():
    masks = {"free": np.array([True, False, True])}
    jacobian = sparse.jacobian(lambda x: x[masks["free"]], gf.ones(3))
    assert jacobian(gf.ones(3)).columns.tolist() == [0, 2]
    masks["free"][1] = True
    assert jacobian(gf.ones(3)).columns.tolist() == [0, 1, 2]
    for values in ([False, True, False], [False, False, True]):
        masks["free"] = gf.tensor(values)
        assert jacobian(gf.ones(3)).columns.tolist() == [values.index(True)]


def test_a_compiled_caller_notices_a_change_in_borrowed_indices():
    array = np.array([0, 1])
    index = gf.from_dlpack(array)
    jacobian = sparse.jacobian(lambda x: x[index] ** 2, gf.ones(3))
    dense = gf.compile(lambda x: jacobian(x).to_dense())
    assert dense(gf.ones(3)).tolist() == [[2, 0, 0], [0, 2, 0]]
    array[0] = 2
    assert dense(gf.ones(3)).tolist() == [[0, 0, 2], [0, 2, 0]]


def test_threads_may_share_a_derivative_with_other_indices():
    jacobian = sparse.jacobian(lambda x, index: x[index], gf.ones(9), gf.tensor([0]))
    found = {}

    def work(k):
        found[k] = [jacobian(gf.ones(9), gf.tensor([k])).columns.item() for _ in range(20)]

    threads = [threading.Thread(target=work, args=(k,)) for k in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {k: [k] * 20 for k in range(6)}


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (
            lambda: sparse.jacobian(banded, gf.arange(4)),
            gf.DTypeError,
            "first argument must be float32",
        ),
        (
            lambda: sparse.jacobian(gf.argmax, gf.ones(4)),
            gf.DTypeError,
            "the result must be float32",
        ),
        (
            lambda: sparse.hessian(banded, gf.ones(4)),
            gf.AutodiffError,
            r"scalar, but returned float32\[2\]",
        ),
        (lambda: sparse.hessian(gf.sum, gf.ones(4), triangle="left"), gf.Error, "triangle"),
        (lambda: sparse.jacobian(3, gf.ones(4)), TypeError, "needs a function"),
        (
            lambda: sparse.jacobian(lambda x: x * x[0].item(), gf.ones(4)),
            gf.compiler.GraphCaptureError,
            "cannot read",
        ),
        (
            lambda: sparse.jacobian(banded, gf.ones(4))(gf.ones(4)) @ gf.ones(3),
            gf.ShapeError,
            "of 4 columns",
        ),
        (
            lambda: sparse.jacobian(lambda x: x[INDICES], gf.ones(4))(gf.ones(4)),
            gf.IndexError,
            "each index must be",
        ),
    ],
)
def test_errors_name_their_cause(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_a_huge_dense_pattern_is_refused_before_it_takes_memory():
    x = gf.zeros(100_000)
    with pytest.raises(gf.ShapeError, match="100000 x 100000 has at least 10000000000"):
        gf.sparse.jacobian(lambda x: x * gf.sum(x), x)
    with pytest.raises(gf.ShapeError, match=r"fewer than 2\^31 unknowns"):
        gf.sparse.jacobian(lambda x: x[:2], gf.zeros(1).expand(2**31))
