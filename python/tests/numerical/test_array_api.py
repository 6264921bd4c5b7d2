"""The standard's namespace, beside NumPy's."""

import inspect

import numpy as np
import pytest

import gradfuse as gf

xp = gf.ones(1).__array_namespace__()
A = np.arange(24.0).reshape(2, 3, 4) % 7 - 2.5
M = np.array([[4.0, 1, 0], [1, 3, -1], [0, -1, 2]])
PLACES = np.array([2, 0, 2])

CALLS = [
    *(
        f"{name}(a, axis={axis}, keepdims={keep})"
        for name in (
            "sum",
            "prod",
            "mean",
            "max",
            "min",
            "var",
            "std",
            "any",
            "all",
            "count_nonzero",
        )
        for axis, keep in ((None, False), ((0, -1), True), ((), False))
    ),
    *(
        f"{name}(a / 4)"
        for name in ("sign", "round", "positive", "negative", "signbit", "trunc", "atanh")
    ),
    *(
        f"{name}(a, a[0, 0])"
        for name in ("divide", "copysign", "greater_equal", "nextafter", "remainder")
    ),
    *(
        f"{name}(a)"
        for name in (
            "unique_all",
            "unique_counts",
            "unique_inverse",
            "nonzero",
            "unstack",
            "flip",
            "matrix_transpose",
            "zeros_like",
        )
    ),
    *(
        f"linalg.{name}(m)"
        for name in (
            "cholesky",
            "det",
            "eigvalsh",
            "inv",
            "matrix_norm",
            "matrix_rank",
            "pinv",
            "slogdet",
            "svdvals",
            "trace",
            "diagonal",
        )
    ),
    *(
        f"fft.{name}(a, n=5, axis=1, norm='ortho')"
        for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
    ),
    *(f"fft.{name}(a, s=(4, 2), axes=(1, 2))" for name in ("fftn", "ifftn", "rfftn", "irfftn")),
    "argmax(a, axis=1, keepdims=True)",
    "argsort(a, axis=0, stable=True)",
    "sort(a, axis=1)",
    "cumulative_sum(a, axis=1, include_initial=True)",
    "cumulative_prod(m[0])",
    "diff(a, axis=0, prepend=a)",
    "concat([a, a], axis=None)",
    "stack([m, m], axis=-1)",
    "expand_dims(a, axis=-1)",
    "squeeze(a[:1], axis=0)",
    "moveaxis(a, 0, -1)",
    "permute_dims(a, (2, 0, 1))",
    "repeat(m, i, axis=1)",
    "reshape(a, (4, -1))",
    "roll(a, 1, axis=(0, 2))",
    "tile(m, (2, 1, 2))",
    "take(a, i, axis=1)",
    "take_along_axis(m, i[None], axis=1)",
    "broadcast_arrays(m, i)",
    "meshgrid(i, m[0, :2] > 0)",
    "tril(m, k=-1)",
    "clip(a, max=1)",
    "where(a > 0, a, 0.5)",
    "searchsorted(m[0, ::-1], a, side='right')",
    "astype(a, xp.int8)",
    "arange(5, 2)",
    "eye(2, 3, k=1, dtype=m.dtype)",
    "linspace(0, 1, 4, endpoint=False, dtype=m.dtype)",
    "asarray([m[0], m[1]])",
    "add(xp.astype(i, xp.int8), i[0])",
    "matmul(m, i)",
    "tensordot(a, m, axes=([1], [0]))",
    "vecdot(m, a[0, :, :3], axis=0)",
    "fft.fftshift(a, axes=1)",
    "linalg.cross(m, m[0])",
    "linalg.solve(xp.stack([m, m, m]), m)",
    "linalg.vector_norm(a, axis=(0, 1), ord=1)",
    "linalg.matrix_power(m, -2)",
    "linalg.outer(m[0], m[1])",
    "fft.rfftfreq(6, d=0.5) * m[0, 0]",
]


@pytest.mark.parametrize("call", [call.strip() for call in CALLS])
def test_it_gives_what_numpy_does(call):
    def run(library):
        arrays = {name: library.asarray(x) for name, x in (("a", A), ("m", M), ("i", PLACES))}
        result = eval(f"xp.{call}", {"xp": library, **arrays})
        return [np.asarray(x) for x in (result if isinstance(result, tuple | list) else [result])]

    with np.errstate(all="ignore"):
        for found, wanted in zip(run(xp), run(np), strict=True):
            np.testing.assert_allclose(
                found, wanted, 1e-7 if "freq" in call else 1e-12, 1e-12, strict=True
            )


def test_code_for_the_standard_runs_under_grad_and_compile():
    def energy(x):
        xp = x.__array_namespace__()
        centred = x - xp.mean(x, axis=-1, keepdims=True)
        return xp.sum(xp.abs(xp.fft.rfft(centred)) ** 2) + xp.sum(xp.linalg.svdvals(x))

    assert gf.compile(energy, fullgraph=True)(gf.tensor(M)).item() == pytest.approx(energy(M))
    gf.check_grads(gf.compile(energy), [gf.tensor(M)], 1)


def test_dtypes_and_devices():
    assert xp.result_type(xp.int8, xp.uint8, 1) == xp.int16
    assert xp.result_type(xp.float64, 1j) == xp.complex128
    assert xp.can_cast(xp.uint8, xp.int16) and not xp.can_cast(xp.uint64, xp.int64)
    assert xp.isdtype(xp.uint8, ("bool", "integral")) and not xp.isdtype(xp.bool, "numeric")
    assert len(xp.__array_namespace_info__().dtypes()) == 13
    assert xp.zeros(2, device=xp.ones(1).device).to_device("cpu").shape == (2,)
    assert "axis" in inspect.signature(xp.sum).parameters
    with pytest.raises(ValueError, match="device"):
        xp.zeros(2, device="gpu")
    with pytest.raises(ValueError, match="too new"):
        xp.ones(1).__array_namespace__(api_version="2099.12")


def test_no_axes_transform_nothing_and_a_line_may_be_complex():
    xp, z = gf.array_api, gf.tensor([1j, 2, 3])
    assert gf.equal(xp.fft.fftn(z, axes=()), z)
    assert gf.equal(xp.fft.fftshift(z, axes=()), z)
    assert xp.linspace(0, 1j, 3).tolist() == [0, 0.5j, 1j]
