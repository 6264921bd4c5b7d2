"""Complex numbers everywhere that a tensor can go."""

import pickle

import numpy as np
import pytest

import gradfuse as gf

Z = np.array([[1 + 2j, -3 + 0.5j, 0.25j], [2, -1 - 1j, 4 - 3j]])


def close(found, wanted, tolerance=1e-12):
    np.testing.assert_allclose(found.detach().numpy(), wanted, tolerance, tolerance)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_it_goes_through_files_arrays_and_pickles(dtype, tmp_path):
    array = Z.astype(dtype)
    z = gf.from_dlpack(array).T
    gf.io.save_npy(tmp_path / "z.npy", z)
    gf.io.save(tmp_path / "z.safetensors", {"byte": gf.ones(1, dtype=gf.uint8), "z": z})
    np.save(tmp_path / "swapped.npy", array.T.astype(array.dtype.newbyteorder()))
    copies = [
        np.load(tmp_path / "z.npy"),
        gf.io.load_npy(tmp_path / "swapped.npy").numpy(),
        gf.io.load_safetensors(tmp_path / "z.safetensors")["z"].numpy(),
        pickle.loads(pickle.dumps(z)).numpy(),
        np.from_dlpack(z),
        np.array(z.tolist(), dtype),
    ]
    for copy in copies:
        np.testing.assert_array_equal(copy, array.T, strict=True)
    assert str(gf.tensor(array)) == str(array)
    assert z[1, 0].item() == complex(z[1, 0]) == -3 + 0.5j


def test_a_plain_number_takes_the_precision_of_the_tensor():
    assert (1j * gf.ones(2)).dtype == (gf.arange(2) + 1j).dtype == gf.complex64
    assert (gf.ones(1, dtype=gf.float64) * 0.1j).item() == 0.1j
    assert (gf.ones(2, dtype=gf.complex64) * gf.ones((), dtype=gf.float64)).dtype == gf.complex128


def test_the_gradient_is_that_of_each_part():
    z = gf.tensor(Z)
    close(gf.grad(lambda z: (z * z.conj()).real.sum())(z), 2 * Z)
    close(gf.grad(lambda z: (z * z).imag.sum())(z), 2j * Z.conj())
    close(gf.jvp(gf.exp, (z,), (z * 1j,))[1], np.exp(Z) * Z * 1j)
    gf.check_grads(gf.compile(lambda z: gf.tanh(z) / z.sum() @ z.mH), [z], 2)


@pytest.mark.parametrize("backend", ["native", "reference", "check"])
def test_loops_and_branches_carry_it(backend):
    def run(z):
        total, steps = gf.scan(lambda c, row: (c * row + 1j, c.abs()), z[0], z)
        halved = gf.while_loop(lambda c: c.abs().amax() > 1, lambda c: c / 2, total)
        return gf.cond(steps.sum() > 0, lambda: halved * 1j, lambda: halved)

    wanted = (Z[0] * Z[0] + 1j) * Z[1] + 1j
    wanted = wanted * 1j / 2 ** np.ceil(np.log2(abs(wanted).max()))
    close(gf.compile(run, backend=backend, fullgraph=True)(gf.tensor(Z)), wanted)
    gf.check_grads(run, [gf.tensor(Z)], 1)


LOOPS = {
    "scan": lambda step, start: gf.scan(lambda c, _: (step(c), None), start, length=3)[0],
    "checkpointed": lambda step, start: gf.scan(
        lambda c, _: (step(c), None), start, length=3, checkpoint=True
    )[0],
    "while_loop": lambda step, start: gf.while_loop(
        lambda c: c[0] < 3, lambda c: (c[0] + 1, step(c[1])), (gf.tensor(0), start)
    )[1],
}


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_what_a_loop_closes_over_gets_its_gradient(loop, dtype):
    def result(repeat):
        return lambda a: repeat(lambda c: a[0] * c + a[:, :2] @ c[:2] @ a[:, 1], a[1]).real.sum()

    a = gf.tensor(Z.astype(dtype) / 4)
    wanted = gf.grad(result(lambda step, c: step(step(step(c)))))(a).numpy()
    close(gf.grad(result(loop))(a), wanted, 1e-5)
    close(gf.compile(gf.grad(result(loop)), fullgraph=True)(a), wanted, 1e-5)


def test_a_wave_function_has_a_gradient_in_its_hamiltonian():
    def population(rate):
        hamiltonian = rate * gf.tensor(np.array([[0, -1j], [-1j, 0]]))
        start = gf.tensor(np.array([1, 0j]))
        return gf.solvers.odeint(lambda t, y: hamiltonian @ y, start, [0, 1])[-1, 1].abs() ** 2

    close(gf.grad(population)(gf.tensor(np.array(0.7))), np.sin(1.4), 1e-6)


def test_the_steps_of_a_solver_at_rest_suit_the_derivative_in_a_complex_force():
    def last(force):
        start = gf.zeros((), dtype=gf.float64)
        return gf.solvers.odeint(lambda t, y: force.imag * gf.cos(t), start, [0, 20])[-1]

    close(gf.grad(last)(gf.tensor(np.array(1 + 0j))), 1j * np.sin(20), 1e-5)


def test_a_complex_gradient_is_clipped_by_its_magnitude():
    assert gf.optim.grad_norm([gf.tensor(Z)]).item() == pytest.approx(np.linalg.norm(Z))
    close(gf.optim.clip_grad_norm([gf.tensor(Z)], 2)[0], 2 * Z / np.linalg.norm(Z), 1e-6)


def test_opaque_functions_and_regions_take_it():
    opaque = gf.compiler.allow_in_graph(lambda z: z * z[0, 0])
    region = gf.compiler.nested_compile_region(lambda z: z.conj() + 1)
    run = gf.compile(lambda z: region(opaque(z * 2)), fullgraph=True)
    close(run(gf.tensor(Z)), (4 * Z * Z[0, 0]).conj() + 1)
    gf.check_grads(run, [gf.tensor(Z)], 1)


def test_a_large_variable_is_updated_and_an_old_value_stays():
    state = gf.Variable(gf.ones(20_000, dtype=gf.complex128))
    step = gf.compile(lambda: state.assign(state * 1j))
    step()
    kept = state.value()
    step()
    step()
    close(kept, np.full(20_000, 1j))
    close(state.value(), np.full(20_000, -1j))


def test_a_compiled_function_follows_a_number_that_changes():
    factor = 1j
    scale = gf.compile(lambda z, offset: z * factor + offset)
    for factor, offset in ((1j, 2j), (2 - 1j, 2j), (2 - 1j, 1 + 0j)):
        close(scale(gf.tensor(Z), offset), Z * factor + offset)


@pytest.mark.parametrize("name", "sqrt log log1p asin acos atan asinh acosh atanh".split())  # noqa: SIM905
def test_the_sign_of_a_zero_picks_the_side_of_a_cut(name):
    points = np.array(
        [complex(*p) for s in (0.0, -0.0) for r in (3.0, -3.0) for p in ((r, s), (s, r))]
    )
    close(getattr(gf, name)(gf.tensor(points)), getattr(np, name)(points))


def test_magnitudes_near_the_limits_survive():
    big, small = np.array([3e300 + 4e300j]), np.array([3e-300 - 4e-300j])
    for found, wanted in (
        (gf.tensor(big) / gf.tensor(big * 1j), [-1j]),
        (gf.tensor(small) / gf.tensor(small * 2), [0.5]),
        (gf.tensor(big).abs() / 5e300, [1]),
        (gf.tensor(big).log(), np.log(big)),
        (gf.tensor(np.array([800 + 1j])).tanh(), [1]),
    ):
        close(found, wanted)


@pytest.mark.parametrize(
    "call",
    [
        lambda z: z.to(gf.float64),
        lambda z: z < z,
        lambda z: z.sum(dtype=gf.float64),
        lambda z: gf.maximum(z, z),
        lambda z: z.floor(),
        lambda z: z.sort(),
        lambda z: z.softmax(0),
        lambda z: z.amax(),
        lambda z: z // z,
        lambda z: z.erf(),
        lambda z: z.lgamma(),
        lambda z: z.logsumexp(0),
        lambda z: gf.conv1d(z, z[None]),
        lambda z: gf.Variable(z.real).assign(1j),
        lambda z: gf.jacrev(gf.abs)(z),
    ],
)
def test_nothing_drops_an_imaginary_part_silently(call):
    with pytest.raises(gf.Error, match="complex"):
        call(gf.tensor(Z))
