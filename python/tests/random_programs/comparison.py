"""Runs a program on `native`, eagerly, compiled, symbolic and exported, beside `reference`."""

import warnings
from dataclasses import dataclass

import numpy as np

import gradfuse as gf

from .exporting import is_documented_refusal, through_a_file
from .program import on_backend

# Only `float64` has nothing wider to accumulate in, so one operation can round it many times.
ROUNDINGS = {gf.float16: 2**-11, gf.bfloat16: 2**-8, gf.float32: 2**-24, gf.float64: 2**-44}
TOLERANCES = {gf.float16: 1e-2, gf.bfloat16: 6e-2, gf.float32: 2e-5, gf.float64: 1e-11}
COMPLEX = {gf.complex64: gf.float32, gf.complex128: gf.float64}
ROUNDINGS |= {dtype: ROUNDINGS[part] for dtype, part in COMPLEX.items()}
TOLERANCES |= {dtype: TOLERANCES[part] for dtype, part in COMPLEX.items()}
# The runs with jitter that explain a difference. A sort of many near ties has so many outcomes
# that a few runs can miss one, so more are made before a result counts as wrong.
TRIALS = (12, 96)
WAYS = {
    "eager": lambda f: f,
    "compiled": lambda f: gf.compile(f, dynamic=False, fullgraph=True),
    "symbolic": lambda f: gf.compile(f, dynamic=True, fullgraph=True),
    "exported": through_a_file,
}


@dataclass(frozen=True)
class Verdict:
    mismatch: str | None = None
    # Results differed, but only where rounding otherwise moves the reference's results as far.
    unstable: bool = False


def call(function, program, sizes, state, way=None):
    """`way` runs `function`, if it is given."""
    program.set_closure(function, sizes, state)
    arguments = program.arguments(sizes)
    gf.manual_seed(program.seed)
    return [*(way or function)(*arguments), arguments[0].value()]


def numbers(x):
    x = (gf.view_as_real(x) if x.dtype in COMPLEX else x).cpu()
    return x.to(gf.float64).numpy() if x.dtype in ROUNDINGS else x.numpy().astype(np.int64)


def distance(a, b):
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0, np.nan_to_num(np.maximum(np.abs(a - b), 1e-300), nan=np.inf))


class Expectation:
    """What the reference gives for one list of sizes and one state of the closure."""

    def __init__(self, program, sizes, state):
        self.program, self.sizes, self.state = program, sizes, state
        # The coarsest float that a line rounds to limits the precision of every result.
        self.tolerance = 0
        with on_backend("reference"):
            self.results = call(program.function(self.note_dtype), program, sizes, state)
        self.spreads = [np.zeros(numbers(x).shape) for x in self.results]
        self.trials = 0

    def note_dtype(self, x):
        self.tolerance = max(self.tolerance, TOLERANCES.get(x.dtype, 0))
        return x

    def spread(self, position, trials):
        """How far each element moves when the lines that round are off by a few roundings."""
        for seed in range(self.trials, trials):
            with on_backend("reference"):
                function = self.program.function(jitter(np.random.default_rng(seed)))
                moved = call(function, self.program, self.sizes, self.state)
            for spread, a, b in zip(self.spreads, moved, self.results, strict=True):
                np.maximum(spread, distance(numbers(a), numbers(b)), out=spread)
            self.trials = seed + 1
        return self.spreads[position]

    def judge(self, results):
        unstable = False
        for position, (found, wanted) in enumerate(zip(results, self.results, strict=True)):
            if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
                return Verdict(f"result {position} is {found.dtype}{found.shape}")
            a, b = numbers(found), numbers(wanted)
            scale = np.abs(b, where=np.isfinite(b), out=np.zeros(b.shape)).max(initial=1)
            errors = distance(a, b)
            wrong = errors > (self.tolerance * scale if wanted.dtype in ROUNDINGS else 0)
            if not wrong.any():
                continue
            unstable = True
            for trials in TRIALS:
                spread = self.spread(position, trials)
                # Beside a pole, a rounding decides between inf and a number with no right digit.
                at_pole = np.isinf(a) & (np.abs(b) * self.tolerance > 1) & (spread > np.abs(b) / 2)
                wrong &= (errors > 8 * spread) & ~at_pole
                if not wrong.any():
                    break
            else:
                at = tuple(map(int, np.argwhere(wrong)[0]))
                return Verdict(f"result {position} has {a[at]} at {at}, and not {b[at]}")
        return Verdict(unstable=unstable)


def jitter(rng):
    def moved(x):
        if x.dtype not in ROUNDINGS:
            return x
        if x.dtype in COMPLEX:
            return gf.complex(moved(gf.real(x)), moved(gf.imag(x)))
        relative, absolute = rng.uniform(-4, 4, (2, *x.shape)) * ROUNDINGS[x.dtype]
        shift = gf.tensor(np.asarray(absolute))
        # A value that is shifted past zero can also land on it, which a test for zero tells apart.
        lands = (x * (x + shift) < 0) & gf.tensor(np.asarray(relative > 0))
        return gf.where(lands, 0, x * gf.tensor(1 + relative) + shift).to(x.dtype)

    return moved


def compare(program):
    """A call that the reference refuses proves nothing, and is left out."""
    functions = {name: program.function() for name in WAYS}
    ways = {name: way(functions[name]) for name, way in WAYS.items()}
    unstable = False
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for sizes, state in program.calls():
            try:
                expectation = Expectation(program, sizes, state)
            except (gf.Error, IndexError, MemoryError, ZeroDivisionError):
                continue
            for name, way in ways.items():
                try:
                    verdict = expectation.judge(call(functions[name], program, sizes, state, way))
                except gf.Error as error:
                    if name == "exported" and is_documented_refusal(error, program):
                        continue
                    verdict = Verdict(f"it raises {error!r}")
                if verdict.mismatch:
                    return Verdict(
                        f"{name}, with sizes {sizes} in state {state}: {verdict.mismatch}"
                    )
                unstable |= verdict.unstable
    return Verdict(unstable=unstable)
