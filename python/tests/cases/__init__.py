"""One table of cases for every operation. Each runs on gradfuse, and in the oracle on PyTorch."""

from . import elementwise, factories, layers, linear, reductions, shapes, windows

GROUPS = (factories, elementwise, reductions, shapes, linear, windows, layers)
CASES = [case for group in GROUPS for case in group.CASES]
RUNS = [(case, dtype) for case in CASES for dtype in case.dtypes]


def names(runs):
    return [f"{case.name}-{dtype}" for case, dtype in runs]
