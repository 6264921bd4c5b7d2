"""Loops whose length depends on integers, and scans with checkpoints, around any function."""

import gradfuse as gf

from .vocabulary import like

CHOICES = {
    "carry": ("keeping", "keeping", "keeping", "swapping", "alternating", "trailing", "doubling"),
    "ending": ("counting", "halving"),
    "max_steps": (None, None, None, 7, 64),
    "steps": (1, 2, 3, 4, 5, 7, 10),
    "mixed": (False, True),
    "outer": (*["plainly"] * 5, "gradient", "mapped"),
    "inner": ("plainly", *["gradient"] * 5, "mapped", "mapped_over_index"),
}


def transformed(loop, operand):
    """A line that runs `loop`, which is in terms of `a` and `i`, under up to two transforms."""
    return f"{{outer}}({{inner}}(lambda a, i: {loop}))({operand}, {{index}})"


STEP = "{carry}(lambda p, q, j: rounded(stirred({f}(p), q, j)))"
WHILE = f"iterated({STEP}, a, a, i, {{ending}}, {{max_steps}}, {{mixed}})"
SCAN = f"scanned({STEP}, a, a, i + gf.arange({{steps}}), {{flag}}, True, {{mixed}})"
SCAN_OF_SLICES = (
    "gf.scan(lambda c, x: (rounded(stirred({f}(x), c, i)), c * x), a[0], a[:{steps}],"
    " reverse={flag}, checkpoint=True)[1]"
)
TRANSFORMS = [
    *[(transformed(WHILE, "{x}"), "{x}")] * 3,
    (transformed(SCAN, "{x}"), "{x}"),
    (transformed(SCAN_OF_SLICES, "{x}"), "{x}[0]"),
]


def stirred(x, carry, i):
    """A next carry that depends on the step, and has a slope even where `x` has none."""
    return like((like(x, carry) + gf.sin(carry + i)) / 2, carry)


# Each of these makes a step for two carries out of a function that gives one.


def keeping(f):
    return lambda a, b, i: (f(a, b, i), b)


def swapping(f):
    return lambda a, b, i: (b, f(a, b, i))


def alternating(f):
    return lambda a, b, i: (f(b, a, i), a)


def trailing(f):
    return lambda a, b, i: (f(a, b, i), a)


def doubling(f):
    return lambda a, b, i: (f(a, b, i),) * 2


def scanned(step, a, b, indices, reverse, checkpoint, mixed):
    """The first carry. If `mixed`, also the second, and what each step read of the old and new."""

    def body(old, i):
        new = step(*old, i)
        return new, old[0][0] - new[0][-1] if mixed else None

    (a, b), reads = gf.scan(body, (a, b), indices, reverse=reverse, checkpoint=checkpoint)
    return a + b / 2 + gf.cumsum(reads, 0).sum(0) / 16 if mixed else a


# Each gives the first state of a loop, its condition and its step. It ends within five steps.


def counting(i):
    return i, lambda n: n < i + i % 6, lambda n: n + 1


def halving(i):
    return 5 * i % 13, lambda n: n > 0, lambda n: n // 2


def iterated(step, a, b, i, ending, max_steps, mixed):
    # The size makes the number of steps differ between the calls of a program.
    first, goes_on, following = ending(i + a.numel())
    _, a, b = gf.while_loop(
        lambda c: goes_on(c[0]),
        lambda c: (following(c[0]), *step(c[1], c[2], c[0] % 7)),
        (first, a, b),
        max_steps=max_steps,
    )
    return a + b / 2 if mixed else a


# Each of these transforms a function of a value and an index into another such function.


def plainly(f):
    return f


def gradient(f):
    return lambda a, i: gf.grad(lambda x: gf.sin(f(x, i)).sum())(a)


def mapped(f):
    def function(a, i):
        both = gf.vmap(f, randomness="different")(gf.stack([a, -a]), i + gf.arange(2))
        return both[0] + both[1] / 2

    return function


def mapped_over_index(f):
    def function(a, i):
        both = gf.vmap(lambda j: f(a, j), randomness="same")(i + gf.arange(2))
        return both[0] + both[1] / 2

    return function
