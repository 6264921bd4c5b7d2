import numpy as np

from .base import FLOATS, SINGLE, WIDE, Case, case, named


def layers():
    for name, parameters in (("layer_norm", 2), ("rms_norm", 1)):
        for shape in ((17,), (3, 5)):
            norm = lambda xp, x, *rest, n=name, s=shape: getattr(xp, n)(x, s, *rest)  # noqa: E731
            yield Case(name, norm, ((4, *shape), *[shape] * parameters), FLOATS)
        yield Case(name, named(name, (5,), eps=0.5), ((2, 5),), ("float64",))
        yield Case(name, named(name, (5,)), ((0, 5),), ("float32",))
    for reduction in ("none", "mean", "sum"):
        loss = named("cross_entropy", reduction=reduction)
        yield Case("cross_entropy", loss, ((3, 5), np.array([4, 0, 4])), FLOATS)
        yield Case("cross_entropy", loss, ((2, 3, 2), np.array([[0, 2], [1, 1]])), ("float64",))
        yield Case("cross_entropy", loss, ((3,), np.array(1)), ("float64",))
        yield Case("mse_loss", named("mse_loss", reduction=reduction), ((3, 5), (3, 5)), FLOATS)
    yield case("layer_norm", ((19, 2),), (2,), dtypes=SINGLE, special=True)


def normalizations():
    def running(xp, x, mean, variance, *rest):
        return xp.batch_norm(x, mean.detach(), abs(variance.detach()) + 1, *rest, training=False)

    def of_batch(xp, x, *rest):
        return xp.batch_norm(x, None, None, *rest, training=True, eps=0.25)

    def grouped(xp, x, *rest):
        return xp.group_norm(x, 2, *rest)

    yield Case("batch_norm", running, ((2, 4, 3, 5), *[(4,)] * 4), FLOATS)
    yield Case("batch_norm", running, ((1, 4), (4,), (4,)), SINGLE, special=True)
    for name, call in (("batch_norm", of_batch), ("group_norm", grouped)):
        yield Case(name, call, ((3, 4, 2, 5), (4,), (4,)), FLOATS)
        for shape in ((5, 6), (1, 2, 7), (0, 4, 2)):
            yield Case(name, call, (shape,), ("float64",))


def attention():
    name = "scaled_dot_product_attention"
    heads = ((2, 3, 5, 4), (2, 3, 7, 4), (2, 3, 7, 6))
    seen = np.random.default_rng(0).random((5, 7)) < 0.6
    seen[1] = False
    yield case(name, heads, dtypes=FLOATS)
    yield case(name, heads, is_causal=True, scale=0.25, dtypes=WIDE)
    yield case(name, (*heads, seen), dtypes=WIDE)
    yield case(name, (*heads, (3, 1, 7)), dtypes=WIDE)
    yield case(name, heads, dropout_p=1.0, dtypes=SINGLE)
    yield case(name, ((4, 3, 2), (2, 5, 2), (2, 5, 3)), enable_gqa=True, dtypes=WIDE)
    for shapes in (
        ((1, 4), (1, 4), (1, 1)),
        ((2, 3, 4), (5, 4), (5, 2)),
        ((0, 4), (3, 4), (3, 2)),
        ((2, 4), (0, 4), (0, 2)),
    ):
        yield case(name, shapes, dtypes=SINGLE)


def losses():
    labels = np.array([4, 0, -100, 2, 4, 1])
    for reduction in ("none", "mean", "sum"):
        options = {"reduction": reduction, "dtypes": WIDE}

        def weighted(name, reduction=reduction, **more):
            def call(xp, x, target, weight):
                weight = abs(weight.detach()) + 1
                return getattr(xp, name)(x, target, weight=weight, reduction=reduction, **more)

            return call

        for name in ("cross_entropy", "nll_loss"):
            yield case(name, ((6, 5), labels), reduction=reduction, dtypes=FLOATS)
            yield case(name, ((2, 3, 2), np.array([[0, 2], [1, 1]])), ignore_index=1, **options)
            yield case(name, ((0, 3), labels[:0]), **options)
            yield case(name, ((1, 3), labels[2:3]), **options)
            yield Case(name, weighted(name), ((6, 5), labels, (5,)), WIDE)
        smoothed = weighted("cross_entropy", label_smoothing=0.25)
        yield Case("cross_entropy", smoothed, ((6, 5), labels, (5,)), WIDE)
        yield Case("cross_entropy", smoothed, ((2, 5, 3), (2, 5, 3), (5,)), ("float64",))
        yield case("cross_entropy", ((6, 5), labels), label_smoothing=0.5, **options)
        yield case("cross_entropy", ((5,), (5,)), **options)
        yield Case("mse_loss", weighted("mse_loss"), ((3, 5),) * 3, WIDE)

        name = "binary_cross_entropy_with_logits"
        yield case(name, ((3, 7), (3, 7)), reduction=reduction, dtypes=FLOATS)
        yield case(name, ((), ()), **options)
        yield case(name, ((0,), (0,)), **options)
        yield Case(name, weighted(name), ((3, 7), (3, 7), (3, 1)), WIDE)
    yield Case(
        name,
        lambda xp, x, y, w: getattr(xp, name)(x, y, pos_weight=w.detach()),
        ((3, 7), (3, 7), (7,)),
        WIDE,
    )
    yield case(name, (np.float32([-2, 1, 0.5]), (3,)), dtypes=("bfloat16",), gradient=False)
    yield case("mse_loss", (np.arange(3), (3,)), dtypes=SINGLE, gradient=False)
    # PyTorch's backward pass refuses this label's shape.
    yield case("cross_entropy", ((5,), labels[:1]), dtypes=SINGLE, gradient=False)
    yield case("nll_loss", ((6, 5), labels), reduction="none", dtypes=SINGLE, special=True)


CASES = [*layers(), *normalizations(), *attention(), *losses()]
