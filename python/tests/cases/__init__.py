"""One table of cases for every operation. Each runs on gradfuse, and in the oracle on PyTorch."""

from . import (
    arrays,
    elementwise,
    factories,
    layers,
    linear,
    matrices,
    networks,
    numbers,
    reductions,
    shapes,
    spectra,
    windows,
)

GROUPS = (factories, elementwise, reductions, shapes, linear, windows, layers)
LIBRARY = [case for group in (numbers, arrays, spectra, matrices, networks) for case in group.CASES]
CASES = [case for group in GROUPS for case in group.CASES] + LIBRARY
RUNS = [(case, dtype) for case in CASES for dtype in case.dtypes]


def names(runs):
    return [f"{case.name}-{dtype}" for case, dtype in runs]
