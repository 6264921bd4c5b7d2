"""What a case is, and how its inputs are made and its results compared."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np

import gradfuse as gf

FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = ("uint8", "int8", "int16", "int32", "int64")
NUMBERS = (*INTEGERS, *FLOATS)
ALL = ("bool", *NUMBERS)
WIDE = ("float32", "float64")
SINGLE = ("float32",)
DOUBLE = ("float64",)


@dataclass(frozen=True)
class Case:
    """`call` takes a library and tensors. An input is a shape, or an array used as it is."""

    name: str
    call: object
    inputs: tuple
    dtypes: tuple = ALL
    special: bool = False
    # Whether PyTorch has a gradient to compare with.
    gradient: bool = True
    # What goes to LAPACK cannot be in a file or an object.
    exports: bool = True

    def arrays(self, dtype):
        rng = np.random.default_rng(0)
        return [
            spec if isinstance(spec, np.ndarray) else self.draw(rng, spec, dtype)
            for spec in self.inputs
        ]

    def draw(self, rng, shape, dtype):
        # Quarters are exact in every float, and make ties and zeros common.
        values = np.asarray(rng.integers(-12, 13, shape) / 4)
        if self.special and dtype in FLOATS:
            odd = rng.choice([np.nan, np.inf, -np.inf, -0.0], shape)
            values = np.where(rng.random(shape) < 0.4, odd, values)
        values = np.asarray(np.abs(values) if dtype.startswith("uint") else values)
        return values.astype("float32" if dtype == "bfloat16" else dtype)

    def tensors(self, dtype, make, cast, layout=None):
        drawn = zip(self.inputs, self.arrays(dtype), strict=True)
        layout = layout or column_major
        return [
            make(array) if spec is array else cast(make(layout(array)), dtype)
            for spec, array in drawn
        ]


def column_major(array):
    return array.T.copy().T


def reversed_with_gaps(array):
    return np.flip(np.repeat(np.flip(array)[..., None], 2, -1))[..., 0]


def broadcast(array):
    return np.broadcast_to(array[:1] if array.ndim else array, array.shape)


def gradfuse_dtype(name):
    return getattr(gf, "bool_" if name == "bool" else name)


def gradfuse_inputs(case, dtype, layout=None):
    return case.tensors(dtype, gf.from_dlpack, lambda x, name: x.to(gradfuse_dtype(name)), layout)


def named(name, *args, **options):
    return lambda xp, *tensors: attrgetter(name)(xp)(*tensors, *args, **options)


def method(name, *args):
    return lambda xp, x: getattr(x, name)(*args)


def case(name, inputs, *args, dtypes=ALL, special=False, gradient=True, **options):
    """The operation of that name, given its tensors and then its other arguments."""
    return Case(name, named(name, *args, **options), inputs, dtypes, special, gradient)


def of(name, call, *inputs, dtypes=WIDE, **flags):
    """`call` takes the operation, the library and the tensors."""
    return Case(name, lambda xp, *x: call(attrgetter(name)(xp), xp, *x), inputs, dtypes, **flags)


def each(names, inputs, *args, dtypes=WIDE, **options):
    return [case(name, inputs, *args, dtypes=dtypes, **options) for name in names.split()]


def real(xp, *results):
    """Real results as they are, and complex ones as their parts."""
    return [xp.view_as_real(y * 1) if y.is_complex() else y for y in results]


def leaves(result):
    return list(result) if isinstance(result, tuple | list) else [result]


TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-6, "float64": 1e-13}


def assert_close(actual, dtype, shape, values, precision=None):
    """Compares a gradfuse tensor with a dtype's name, a shape and `float64` values."""
    assert (actual.dtype, actual.shape) == (gradfuse_dtype(dtype), tuple(shape))
    tolerance = max(TOLERANCES.get(dtype, 0), TOLERANCES.get(precision, 0))
    np.testing.assert_allclose(actual.cpu().to(gf.float64).numpy(), values, tolerance, tolerance)
