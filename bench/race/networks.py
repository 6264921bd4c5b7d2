"""Eight parts of published networks, at sizes that outgrow the caches.

`times` multiplies the batch, or else the length.
"""

from typing import Any

import numpy as np
from engines import BFLOAT16, Engine
from parts import Task, Workload, classes, kernels, layers, noise, perceptron


def inverted_residuals(on: Engine, times: int) -> Task:
    """A step of Adam on the first three bottlenecks of MobileNetV2."""
    stages = [(16, 24, 2), (24, 24, 1), (24, 32, 2)]

    def loss(blocks: Any, image: Any) -> Any:
        for (expand, spatial, project), (channels, _, stride) in zip(blocks, stages, strict=True):
            wide = on.relu(on.conv2d(image, *expand))
            wide = on.conv2d(wide, *spatial, stride=stride, padding=1, groups=6 * channels)
            image = on.conv2d(on.relu(wide), *project)
        return on.mean(image * image)

    blocks = [(kernels(a, 6 * a, 1), kernels(1, 6 * a), kernels(6 * a, b, 1)) for a, b, _ in stages]
    return on.training(loss, blocks, noise(8 * times, 16, 112, 112))


def convnext(on: Engine, times: int) -> Task:
    """The first stage of ConvNeXt, without its norms."""
    width = 96

    def stage(blocks: Any, image: Any) -> Any:
        for spatial, expand, project in blocks:
            mixed = on.conv2d(image, *spatial, padding=3, groups=width)
            image = image + on.conv2d(on.gelu(on.conv2d(mixed, *expand)), *project)
        return image

    blocks = [
        (kernels(1, width, 7), kernels(width, 4 * width, 1), kernels(4 * width, width, 1))
        for _ in range(3)
    ]
    return stage, (blocks, noise(4 * times, width, 56, 56))


def bottlenecks(on: Engine, times: int) -> Task:
    """The last stage of ResNet-50, whose weights far outweigh one image."""

    def stage(blocks: Any, image: Any) -> Any:
        for project, spatial, expand in blocks:
            narrow = on.relu(on.conv2d(image, *project))
            narrow = on.relu(on.conv2d(narrow, *spatial, padding=1))
            image = on.relu(image + on.conv2d(narrow, *expand))
        return image

    blocks = [(kernels(2048, 512, 1), kernels(512, 512), kernels(512, 2048, 1)) for _ in range(3)]
    return stage, (blocks, noise(times, 2048, 7, 7))


def in_heads(on: Engine, x: Any, heads: int) -> Any:
    return on.transpose(on.reshape(x, (*x.shape[:2], heads, -1)), 1, 2)


def merged(on: Engine, heads: Any) -> Any:
    return on.reshape(on.transpose(heads, 1, 2), (heads.shape[0], heads.shape[2], -1))


def encoder(on: Engine, times: int) -> Task:
    """A step of Adam on four layers of MiniLM, with its whole vocabulary."""
    width, words = 384, 30_522

    def loss(model: Any, tokens: Any, labels: Any) -> Any:
        table, blocks, head = model
        x = on.embedding(tokens, table)
        for into, out, feed, norms in blocks:
            packed = perceptron(into, x)
            q, k, v = (in_heads(on, packed[..., i * width : (i + 1) * width], 12) for i in range(3))
            x = x + perceptron(out, merged(on, on.full_attention(q, k, v)))
            x = on.layer_norm(x, (width,), *norms[0])
            x = on.layer_norm(x + perceptron(feed, x, on.gelu), (width,), *norms[1])
        return on.cross_entropy(perceptron(head, x[:, 0]), labels)

    def block() -> Any:
        norms = [(np.ones(width, np.float32), np.zeros(width, np.float32)) for _ in range(2)]
        return (
            layers(width, 3 * width),
            layers(width, width),
            layers(width, 4 * width, width),
            norms,
        )

    model = noise(words, width), [block() for _ in range(4)], layers(width, 3)
    return on.training(loss, model, classes(words, 16 * times, 128), classes(3, 16 * times))


def decode(on: Engine, times: int) -> Task:
    """A token through twelve layers of SmolLM2, with `bfloat16` weights and grouped heads."""
    width, hidden = 576, 1536

    def times_weight(x: Any, weight: Any) -> Any:
        return on.cast(on.linear(on.cast(x, on.bfloat16), weight), on.float32)

    def token(blocks: Any, x: Any) -> Any:
        for (query, out, gate, up, down), cache in blocks:
            heads = on.full_attention(on.reshape(times_weight(x, query), (1, 9, 1, -1)), *cache)
            x = x + times_weight(on.reshape(heads, x.shape), out)
            x = x + times_weight(on.silu(times_weight(x, gate)) * times_weight(x, up), down)
        return x

    def block() -> Any:
        shapes = [(width, width)] * 2 + [(hidden, width)] * 2 + [(width, hidden)]
        weights = [noise(*shape, scale=0.05 * shape[1] ** -0.5, dtype=BFLOAT16) for shape in shapes]
        return weights, [noise(1, 3, 2048 * times, 64) for _ in range(2)]

    return token, ([block() for _ in range(12)], noise(1, width))


def prefill(on: Engine, times: int) -> Task:
    """One layer of causal attention over a long prompt."""

    def attend(weights: Any, x: Any) -> Any:
        *into, out = weights
        return merged(on, on.attention(*(in_heads(on, x @ weight, 9) for weight in into))) @ out

    return attend, ([noise(576, 576, scale=0.04) for _ in range(4)], noise(1, 2048 * times, 576))


def retrieve(on: Engine, times: int) -> Task:
    """The ten best scores of each query among many passages."""

    def best(queries: Any, passages: Any) -> Any:
        return on.topk(on.linear(queries, passages), 10)[0]

    return best, (noise(16 * times, 128), noise(200_000, 128))


def square_product(on: Engine, times: int) -> Task:
    return on.matmul, (noise(2000 * times, 2000), noise(2000, 2000))


WORKLOADS: list[Workload] = [
    inverted_residuals,
    convnext,
    bottlenecks,
    encoder,
    decode,
    prefill,
    retrieve,
    square_product,
]
