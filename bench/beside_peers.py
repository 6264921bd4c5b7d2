"""Times eager operations beside PyTorch's, and a small compiled call beside `jax.jit`'s."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import torch

import gradfuse as gf

Shapes = list[tuple[int, ...]]
ROUNDS = 7
SECONDS = 0.1


def operations() -> Iterator[tuple[str, Shapes, Callable[..., Any]]]:
    """The sizes are those of perceptrons, a small convolutional network and a small transformer."""
    shape: tuple[int, ...]
    for shape in ((2048, 1024), (8, 4, 128, 128)):
        yield "softmax", [shape], lambda xp, x: xp.softmax(x, -1)
    for shape in ((2048, 1024), (8, 128, 128)):
        yield (
            "layer_norm",
            [shape, shape[-1:], shape[-1:]],
            lambda xp, x, w, b: xp.layer_norm(x, w.shape, w, b),
        )
    for shape in ((2048, 1024), (8, 128, 512)):
        yield "gelu", [shape], lambda xp, x: xp.gelu(x)
    products: tuple[Shapes, ...] = (
        [(128, 784), (784, 256)],
        [(128, 256), (256, 128)],
        [(128, 128), (128, 10)],
        [(8, 16), (16, 32)],
        [(16, 96), (96, 256)],
        [(64, 3136), (3136, 128)],
        [(2048, 2), (2, 64)],
        [(2048, 64), (64, 64)],
        [(2048, 64), (64, 1)],
        [(8, 128, 128), (128, 384)],
        [(8, 128, 512), (512, 128)],
        [(8, 4, 128, 32), (8, 4, 32, 128)],
        [(25, 1000, 20), (25, 20, 20)],
    )
    for shapes in products:
        yield "matmul", shapes, lambda xp, a, b: a @ b
    for shapes in (
        [(64, 1, 28, 28), (32, 1, 3, 3), (32,)],
        [(64, 32, 14, 14), (64, 32, 3, 3), (64,)],
    ):
        yield "conv2d", shapes, lambda xp, x, w, b: xp.conv2d(x, w, b, padding=1)


def seconds_per_call(function: Callable[[], object]) -> float:
    # The other library's threads first have to stop spinning.
    time.sleep(0.25)
    function()
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS:
        for _ in range(5):
            function()
        calls += 5
    return elapsed / calls


def compare(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    """Takes turns, since a shared machine's speed drifts."""
    np.testing.assert_allclose(np.asarray(ours()), np.asarray(theirs()), 1e-3, 1e-3)
    rounds = [(seconds_per_call(ours), seconds_per_call(theirs)) for _ in range(ROUNDS)]
    mine, peer = (statistics.median(times) * 1e6 for times in zip(*rounds, strict=True))
    print(f"{name:48} {mine:10.2f} {peer:10.2f} {mine / peer:6.2f}", flush=True)


def main() -> None:
    rng = np.random.default_rng(0)
    torch.set_num_threads(gf.get_num_threads())
    print(f"{'':48} {'ours, µs':>10} {'peer, µs':>10} {'ratio':>6}")
    for name, shapes, call in operations():
        arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
        compare(
            " ".join([name, *("x".join(map(str, shape)) for shape in shapes[:2])]),
            partial(call, gf, *map(gf.tensor, arrays)),
            partial(call, torch.nn.functional, *map(torch.tensor, arrays)),
        )

    def small(x: Any, y: Any) -> Any:
        return x * y + 1

    x = rng.standard_normal(16, np.float32)
    jitted, on_device = jax.jit(small), jax.device_put(x)
    compare(
        "a compiled call, beside jax.jit",
        partial(gf.compile(small), gf.tensor(x), gf.tensor(x)),
        lambda: jitted(on_device, on_device).block_until_ready(),
    )


if __name__ == "__main__":
    main()
