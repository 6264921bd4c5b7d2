"""Every nesting of the transforms, written once for gradfuse and for JAX."""

import itertools

import numpy as np

POINT = np.array([0.3, -0.7, 1.1])
DIRECTION = np.array([1.0, 0.5, -2.0])


def base(xp, x):
    return xp.sin(x * x[::-1]) + xp.tanh(x.sum() * x) / 2


# Each turns a function from three numbers to three numbers into another.
def with_compile(xp, f):
    return xp.compile(f)


def with_checkpoint(xp, f):
    return xp.checkpoint(f)


def with_grad(xp, f):
    return xp.grad(lambda x: (f(x) * x).sum() / 4)


def with_jvp(xp, f):
    return lambda x: xp.jvp(f, (x,), (x * xp.tensor(DIRECTION) / 4,))[1]


def with_vmap(xp, f):
    return lambda x: xp.vmap(f)(xp.stack([x, x / 2])).sum(0) / 2


def with_scan(xp, f):
    def scanned(x):
        last, ys = xp.scan(lambda c, w: (f(c) * w / 2 + x, c * w), x, xp.tensor(DIRECTION[:2]))
        return last + ys.sum(0)

    return scanned


TRANSFORMS = (with_compile, with_grad, with_jvp, with_vmap, with_checkpoint, with_scan)
NESTINGS = [n for depth in (1, 2, 3) for n in itertools.product(TRANSFORMS, repeat=depth)]
NAMES = ["-".join(t.__name__.removeprefix("with_") for t in nesting) for nesting in NESTINGS]


def evaluate(xp, nesting):
    def f(x):
        return base(xp, x)

    for transform in reversed(nesting):
        f = transform(xp, f)
    return np.asarray(f(xp.tensor(POINT)))
