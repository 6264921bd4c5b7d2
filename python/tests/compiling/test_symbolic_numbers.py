"""Python code takes a symbolic size for an int, and a symbolic real for a float."""

import copy
import math
import numbers
import operator
import pickle
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import gradfuse as gf

SIZES = (4, 5, 7, 4)
SINGLES = np.ones(2, np.float32)
NAMES = {"SINGLES": SINGLES, "Fraction": Fraction, "gf": gf, "np": np}
NAMES |= {module.__name__: module for module in (copy, math, numbers, operator, pickle)}

OF_ANY_NUMBER = """
isinstance(n, int); isinstance(n, float); isinstance(n, numbers.Integral); n.__class__
isinstance(n, numbers.Real); f"{n}"; f"{n:>8.2f}"; f"{n!r}"; str(n); "%d %s %f" % (n, n, n)
hash(n); {4: 1, 0.25: 2}.get(n); int(n); float(n); complex(n); bool(n); bool(n - n); Fraction(n)
abs(-n); +n; round(n); round(n, -1); round(n, 1); math.floor(n); math.ceil(n); math.trunc(n)
math.sqrt(n); n.real; n.imag; n.conjugate(); n.as_integer_ratio(); hasattr(n, "__len__")
pickle.loads(pickle.dumps(n)); copy.copy(n); copy.deepcopy([n]); n == None; n != "4"; n + "a"
max(n, 4.5); sum([n, n]); n < 4.5; 4.0 == n; n + True; n * Fraction(1, 3); n * 1j; n * 2**70
n * 2**62; n // 0; n / 0; 1 / (n - n); 1 / (n - 5); 1 / (n - 5.0); (-n) ** 0.5; n ** 70; 2 ** n
0.5 ** n; n // 1.5; n % 1.5; divmod(n, 3); divmod(-7, n); divmod(n, -3); (n - 5) ** -1
np.sqrt(n); SINGLES * n; n * SINGLES; np.float32(2) * n; n * np.float32(2); n + np.float64(1)
np.array([n, 1]); np.asarray(n); np.full(2, n); np.where([True, False], SINGLES, n); np.isscalar(n)
np.clip(SINGLES * 9, 0, n); np.linspace(0, n, 3); np.float32(n); np.maximum(n, SINGLES)
np.prod((n, n)); gf.tensor([n, 2]).numpy()
"""
OF_AN_INT = """
n >> 1; n << 2; 1 << n; 99 >> n; n << 70; n >> -1; n & 1; 6 & n; n | 2; n ^ 3; ~n; pow(n, 3, 5)
pow(2, n, 7); pow(3, 4, n); n.bit_length(); n.bit_count(); n.to_bytes(2, "big"); n.numerator
n.denominator; hex(n); f"{n:03d}"; "ab" * n; n * [0]; [0] * n; (1,) * n; list(range(n))
"abcdefgh"[n]; math.gcd(n, 6); math.factorial(n); operator.index(n); str((n, 2)); bytes(n)
np.arange(n); np.zeros(n); np.zeros((n, 2)); np.arange(9)[:n]; np.eye(n)
np.ones(140).reshape(n, -1)
"""
OF_A_FLOAT = "n.is_integer(); n.hex(); range(n); [0] * n; n & 1"


def expressions(text: str) -> list[str]:
    return [each.strip() for line in text.splitlines() for each in line.split(";") if each.strip()]


def outcome(expression: str, n: Any) -> str:
    try:
        return repr(eval(expression, NAMES | {"n": n}))
    except (TypeError, ValueError, ArithmeticError) as error:
        return type(error).__name__


def check_against_plain(expression: str, number_of: Callable[[int], Any]) -> None:
    """The outcome is part of the graph, so it is stale unless a guard protects it."""

    def spell(x: gf.Tensor) -> gf.Tensor:
        return gf.tensor(list(outcome(expression, number_of(x.shape[0])).encode()))

    compiled = gf.compile(spell, dynamic=True, fullgraph=True)
    for n in SIZES:
        assert bytes(compiled(gf.ones(n)).tolist()).decode() == outcome(expression, number_of(n))


@pytest.mark.parametrize("expression", expressions(OF_ANY_NUMBER + OF_AN_INT))
def test_a_symbolic_size_acts_as_an_int(expression: str) -> None:
    check_against_plain(expression, lambda n: n)


@pytest.mark.parametrize("expression", expressions(OF_ANY_NUMBER + OF_A_FLOAT))
def test_a_symbolic_real_acts_as_a_float(expression: str) -> None:
    check_against_plain(expression, lambda n: 1 / n)


STAY_SYMBOLIC = """
x * (1.0 / n); x * (1 / n); (n * 0.5) * x; x * n ** -0.5; x / n**0.5; x * (1 / n**0.5); x * n**2
x + (n - 0.25) / (n + 1); x * -(2 / n); x * (n >> 1); x * (n << 1); x * divmod(n, 2)[1]; x * ~n
x * abs(n); x * math.floor(n); x * (n if isinstance(n, int) else 0); x * copy.deepcopy(n)
x ** (1 / n); x > 4 / n; gf.clamp(x, max=4 / n); gf.full((2,), 1 / n); gf.tensor(1 / n)
gf.tensor(1 / n, dtype=gf.float64); gf.leaky_relu(-x, 1 / n); gf.linspace(0, n / 2, 3)
gf.pad(x.to(gf.float32), (1, 0), value=1 / n); gf.elu(-x.to(gf.float64), n)
"""


@pytest.mark.parametrize("dtype", [gf.int32, gf.bfloat16, gf.float32, gf.float64])
@pytest.mark.parametrize("expression", expressions(STAY_SYMBOLIC))
def test_arithmetic_on_a_size_needs_one_capture(expression: str, dtype: gf.DType) -> None:
    def f(x: gf.Tensor) -> Any:
        x = x.to(gf.float32) if "leaky_relu" in expression and dtype == gf.int32 else x
        return eval(expression, NAMES | {"x": x, "n": x.shape[0]})

    compiled = gf.compile(f, dynamic=True, fullgraph=True)
    for n in SIZES:
        x = gf.ones(n, dtype=dtype)
        found, wanted = compiled(x), f(x)
        assert found.dtype == wanted.dtype
        assert found.tolist() == pytest.approx(wanted.tolist(), rel=1e-15)
    assert compiled.stats().captures == 1


def test_an_exported_program_computes_reals_for_each_size(tmp_path: Path) -> None:
    def f(x: gf.Tensor) -> gf.Tensor:
        return x * (1.0 / x.shape[0]) + x.shape[0] ** -0.5 + 1 / x.numel()

    gf.export_program(f, gf.ones(4, 2), dynamic=True).save(tmp_path / "f.gfp")
    program = gf.load_program(tmp_path / "f.gfp")
    for shape in ((1, 3), (4, 2), (9, 5)):
        assert program(gf.ones(shape)).tolist() == f(gf.ones(shape)).tolist()


def test_a_list_is_repeated_in_place() -> None:
    def f(x: gf.Tensor) -> gf.Tensor:
        same = items = [1]
        items *= x.shape[0]
        return gf.tensor(same)

    assert gf.compile(f, dynamic=True)(gf.ones(3)).tolist() == [1, 1, 1]


def test_a_variable_takes_a_symbolic_number() -> None:
    count, share = gf.Variable(0.0), gf.Variable(gf.zeros((), dtype=gf.float64))

    def f(x: gf.Tensor) -> None:
        count.assign(x.shape[0])
        share.assign(1 / x.shape[0])

    compiled = gf.compile(f, dynamic=True)
    for n in SIZES:
        compiled(gf.ones(n))
        assert (count.item(), share.item()) == (n, 1 / n)


def test_a_long_chain_of_arithmetic_is_right() -> None:
    def f(x: gf.Tensor) -> gf.Tensor:
        total = 0.0
        for _ in range(20000):
            total = total * 0.5 + 1 / x.shape[0]
        return x * total

    compiled = gf.compile(f, dynamic=True)
    for n in (4, 5):
        assert compiled(gf.ones(n)).tolist() == f(gf.ones(n)).tolist()
