import numpy as np

from .base import FLOATS, NUMBERS, SINGLE, Case, case, named


def factories():
    for name, args in (
        ("zeros", ((2, 3),)),
        ("ones", (0,)),
        ("full", ((2,), 7)),
        ("full", ((), 0.5)),
        ("arange", (5,)),
        ("zeros", (2, 3)),
        ("eye", (3,)),
        ("eye", (2, 5)),
        ("eye", (0,)),
        ("linspace", (-1, 2.5, 19)),
        ("linspace", (3, 7, 1)),
        ("linspace", (3, 7, 0)),
        ("arange", (4, -3, -2)),
        ("arange", (0, 1, 0.125)),
    ):
        yield Case(name, named(name, *args), (), ("float32",))
    for name, args in (("zeros_like", ()), ("ones_like", ()), ("full_like", (1,))):
        yield Case(name, named(name, *args), ((2, 3),))
    yield Case("rand", lambda xp: xp.rand((3, 2), dtype=xp.float64) < 1, (), ("float32",))
    yield Case("linspace", lambda xp, x: xp.linspace(0, 9, 5, dtype=x.dtype), ((),), NUMBERS)
    yield Case("eye", lambda xp, x: xp.eye(2, dtype=x.dtype), ((),))


def draws():
    """Seeds mean something else in PyTorch, so these give what does not depend on them."""
    yield Case("randn", lambda xp, x: xp.randn(3, 2, dtype=x.dtype) * 0, ((),), FLOATS)
    yield Case("randint", lambda xp, x: xp.randint(1, 2, (3, 0), dtype=x.dtype), ((),))
    yield Case("randint", lambda xp: xp.randint(-7, -6, (3, 5)) + xp.randint(1, (5,)), (), SINGLE)
    yield Case(
        "randperm", lambda xp, x: xp.randperm(19, dtype=x.dtype).sort().values, ((),), NUMBERS
    )
    yield case("randperm", (), 0, dtypes=SINGLE)
    yield case("multinomial", (np.array([[0, 0, 3.0], [1e-9, 0, 0]]),), 5, True, dtypes=SINGLE)
    yield Case(
        "multinomial", lambda xp, x: xp.multinomial(abs(x) + 1, 7).sort().values, ((7,),), FLOATS
    )


CASES = [*factories(), *draws()]
