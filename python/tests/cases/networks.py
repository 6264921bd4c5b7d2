"""Further activations, losses, pools and resampling."""

import numpy as np

from .arrays import apart
from .base import DOUBLE, SINGLE, case, each, of

ROWS, PAIR = ((3, 6),), ((3, 5), (3, 5))


def activations():
    yield from each("logsigmoid mish softsign selu glu", ROWS)
    for name in ("hardswish", "relu6", "hardtanh"):
        yield of(name, lambda f, _, x: f(x * 2 + 0.1), *ROWS)
    # PyTorch's slope is a float32's 1/6 in every dtype.
    yield of("hardsigmoid", lambda f, _, x: f(x * 2 + 0.1), *ROWS, gradient=False)
    yield from each("celu", ROWS, 0.5) + each("softmin", ROWS, 0) + each("normalize", ROWS, 3.0, 0)
    yield case("prelu", ((2, 3, 4), (3,)), dtypes=DOUBLE)
    yield case("dropout2d", ((2, 3, 2, 2),), 0.5, False, dtypes=SINGLE)
    yield of(
        "instance_norm",
        lambda f, _, x, w, b: f(x, None, None, w, b),
        (2, 3, 7),
        (3,),
        (3,),
        dtypes=DOUBLE,
    )


def losses():
    for name in ("l1_loss", "smooth_l1_loss", "huber_loss"):
        yield of(name, lambda f, _, x, y: f(x + 0.1, y), *PAIR)
    yield of(
        "binary_cross_entropy",
        lambda f, _, x, y: f(x.sigmoid(), y.sigmoid(), reduction="none"),
        *PAIR,
        dtypes=DOUBLE,
    )
    yield of("kl_div", lambda f, _, x, y: f(x, y.softmax(1), reduction="batchmean"), *PAIR)
    yield case("kl_div", PAIR, dtypes=DOUBLE, reduction="sum", log_target=True)
    yield of(
        "gaussian_nll_loss",
        lambda f, _, x, y, v: f(x, y, v.exp(), full=True),
        *PAIR,
        (3,),
        dtypes=DOUBLE,
    )
    yield of(
        "poisson_nll_loss", lambda f, _, x, y: f(x, y.abs() + 0.1, full=True), *PAIR, dtypes=DOUBLE
    )
    lengths = (np.array([6, 4]), np.array([3, 1]))
    for labels in (np.array([[1, 1, 2], [3, 0, 0]]), np.array([2, 1, 2, 3])):
        # PyTorch has no second derivative of it.
        yield of(
            "ctc_loss",
            lambda f, _, x, *rest: f(x.log_softmax(2), *rest),
            (6, 2, 4),
            labels,
            *lengths,
            gradient=False,
        )


def windows():
    yield case("conv_transpose1d", ((2, 2, 4), (2, 3, 2), (3,)), 2, 1, 1, dtypes=DOUBLE)
    yield case(
        "conv_transpose3d", ((1, 2, 2, 3, 2), (2, 1, 2, 2, 2)), dtypes=DOUBLE, stride=(1, 2, 1)
    )
    yield from each(
        "max_pool3d avg_pool3d", ((1, 2, 4, 3, 4),), 2, (2, 1, 2), (1, 0, 0), dtypes=DOUBLE
    )
    yield case("avg_pool2d", ((2, 4, 5),), 2, dtypes=SINGLE, divisor_override=3)
    for rank in (1, 2, 3):
        image, size = (2, *(5, 4, 3)[:rank]), (3, 2, 2)[:rank]
        yield of(
            f"max_pool{rank}d_with_indices", lambda f, _, x: f(x, 3, 2, 1), image, dtypes=DOUBLE
        )
        yield of(
            f"adaptive_max_pool{rank}d",
            lambda f, xp, x, s=size: f(apart(xp, x), s, True),
            image,
            dtypes=DOUBLE,
        )
        yield case(f"adaptive_avg_pool{rank}d", (image,), size, dtypes=DOUBLE)
    for mode in ("bicubic", "nearest-exact", "area"):
        yield case("interpolate", ((1, 2, 4, 5),), (7, 3), dtypes=DOUBLE, mode=mode)
    yield from each("pixel_shuffle pixel_unshuffle", ((2, 4, 2, 6),), 2, dtypes=SINGLE)
    for mode, padding, corners in (
        ("bilinear", "zeros", False),
        ("nearest", "border", True),
        ("bicubic", "reflection", False),
    ):
        options = (mode, padding, corners)
        yield of(
            "grid_sample",
            lambda f, _, x, grid, o=options: f(x, grid * 0.41 + 0.013, *o),
            (2, 2, 3, 4),
            (2, 2, 3, 2),
            dtypes=DOUBLE,
            gradient=False,
        )
    yield case("affine_grid", ((2, 2, 3),), (2, 1, 3, 4), dtypes=DOUBLE, align_corners=False)
    yield case("affine_grid", ((2, 3, 4),), (2, 1, 2, 3, 4), dtypes=SINGLE, align_corners=True)


CASES = [*activations(), *losses(), *windows()]
