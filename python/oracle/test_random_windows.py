"""Convolution and pooling have more combinations of options than a table can list."""

import numpy as np
import pytest
import torch

import gradfuse as gf


def random_call(rng):
    """The name of an operation, the shapes of its tensors, and its options."""

    def sizes(low, high):
        return tuple(int(size) for size in rng.integers(low, high + 1, 2))

    groups, inputs, outputs = (int(size) for size in rng.choice([1, 1, 2, 5], 3))
    image = (int(rng.integers(1, 4)), groups * inputs, *sizes(1, 19))
    options = {"stride": sizes(1, 3), "padding": sizes(0, 2)}
    kernel = sizes(1, 5)
    name = rng.choice(["conv2d", "conv_transpose2d", "max_pool2d", "avg_pool2d"])
    if name != "avg_pool2d":
        options["dilation"] = sizes(1, 2)
    if "pool" in name:
        options["padding"] = tuple(int(rng.integers(size // 2 + 1)) for size in kernel)
        if name == "avg_pool2d":
            options["count_include_pad"] = bool(rng.integers(2))
        return name, [image], options | {"kernel_size": kernel, "ceil_mode": bool(rng.integers(2))}
    if name == "conv2d":
        return name, [image, (groups * outputs, inputs, *kernel)], options | {"groups": groups}
    options["output_padding"] = tuple(int(rng.integers(stride)) for stride in options["stride"])
    return name, [image, (groups * inputs, outputs, *kernel)], options | {"groups": groups}


@pytest.mark.parametrize("seed", range(150))
def test_values_gradients_and_refusals(seed):
    rng = np.random.default_rng(seed)
    name, shapes, options = random_call(rng)
    arrays = [rng.standard_normal(shape) for shape in shapes]
    theirs = [torch.tensor(array, requires_grad=True) for array in arrays]
    ours = [gf.tensor(array) for array in arrays]

    def run(inputs):
        return getattr(gf, name)(*inputs, **options)

    try:
        expected = getattr(torch.nn.functional, name)(*theirs, **options)
    except RuntimeError:
        with pytest.raises(gf.ShapeError, match=name):
            run(ours)
        return
    np.testing.assert_allclose(run(ours).numpy(), expected.detach(), atol=1e-12)
    if expected.isfinite().all():
        wanted = torch.autograd.grad(expected.sin().sum(), theirs)
        found = gf.grad(lambda inputs: run(inputs).sin().sum())(ours)
        for actual, gradient in zip(found, wanted, strict=True):
            np.testing.assert_allclose(actual.numpy(), gradient, atol=1e-10)
