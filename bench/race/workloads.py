"""The ten workloads that gradfuse is tuned on."""

from typing import Any

import numpy as np
from engines import Engine
from parts import Task, Workload, classes, kernels, layers, noise, perceptron


def mlp(on: Engine, times: int) -> Task:
    def loss(weights: Any, images: Any, labels: Any) -> Any:
        return on.cross_entropy(perceptron(weights, images, on.relu), labels)

    batch = 128 * times
    return on.training(loss, layers(784, 256, 128, 10), noise(batch, 784), classes(10, batch))


def tiny_mlp(on: Engine, times: int) -> Task:
    def loss(weights: Any, x: Any, wanted: Any) -> Any:
        return on.mean((perceptron(weights, x, on.tanh) - wanted) ** 2)

    return on.training(loss, layers(16, 32, 32, 4), noise(8 * times, 16), noise(8 * times, 4))


def cnn(on: Engine, times: int) -> Task:
    batch = 64 * times

    def loss(weights: Any, x: Any, labels: Any) -> Any:
        for kernel, bias in weights[:2]:
            x = on.max_pool2d(on.relu(on.conv2d(x, kernel, bias, padding=1)), 2)
        return on.cross_entropy(
            perceptron(weights[2:], on.reshape(x, (batch, -1)), on.relu), labels
        )

    weights = [kernels(1, 32), kernels(32, 64), *layers(64 * 7 * 7, 128, 10)]
    return on.training(loss, weights, noise(batch, 1, 28, 28), classes(10, batch))


def gpt(on: Engine, times: int) -> Task:
    batch, length, width, heads, symbols = 8 * times, 128, 128, 4, 256

    def norm(gains: Any, x: Any) -> Any:
        return on.layer_norm(x, (width,), *gains)

    def attend(block: Any, x: Any) -> Any:
        packed = on.reshape(perceptron(block["project"], x), (batch, length, 3, heads, -1))
        q, k, v = (on.transpose(packed[:, :, part], 1, 2) for part in range(3))
        return perceptron(
            block["merge"], on.reshape(on.transpose(on.attention(q, k, v), 1, 2), x.shape)
        )

    def loss(weights: Any, tokens: Any, following: Any) -> Any:
        x = on.embedding(tokens, weights["symbols"]) + weights["places"]
        for block in weights["blocks"]:
            x = x + attend(block, norm(block["norms"][0], x))
            x = x + perceptron(block["feed"], norm(block["norms"][1], x), on.gelu)
        logits = perceptron(weights["head"], norm(weights["norm"], x))
        return on.cross_entropy(on.reshape(logits, (-1, symbols)), following)

    gains = (np.ones(width, np.float32), np.zeros(width, np.float32))
    blocks = [
        {
            "norms": [gains, gains],
            "project": layers(width, 3 * width),
            "merge": layers(width, width),
            "feed": layers(width, 4 * width, width),
        }
        for _ in range(2)
    ]
    weights = {
        "symbols": noise(symbols, width, scale=0.1),
        "places": noise(length, width, scale=0.1),
        "blocks": blocks,
        "norm": gains,
        "head": layers(width, symbols),
    }
    return on.training(
        loss, weights, classes(symbols, batch, length), classes(symbols, batch * length)
    )


def pinn(on: Engine, times: int) -> Task:
    def loss(weights: Any, t: Any, x: Any) -> Any:
        def velocity(t: Any, x: Any) -> Any:
            return perceptron(weights, on.concat([t, x], 1), on.tanh)

        slope = on.grad(lambda x: on.sum(velocity(t, x)))
        change = on.grad(lambda t: on.sum(velocity(t, x)))(t)
        curvature = on.grad(lambda x: on.sum(slope(x)))(x)
        return on.mean((change + velocity(t, x) * slope(x) - 0.01 / np.pi * curvature) ** 2)

    points = 2048 * times
    return on.training(loss, layers(2, 64, 64, 64, 1), noise(points, 1), noise(points, 1))


def hvp(on: Engine, times: int) -> Task:
    def product(weights: Any, direction: Any, images: Any, labels: Any) -> Any:
        gradient = on.grad(lambda own: on.cross_entropy(perceptron(own, images, on.tanh), labels))
        return on.jvp(gradient, (weights,), (direction,))[1]

    widths, batch = (784, 256, 128, 10), 128 * times
    return product, (layers(*widths), layers(*widths), noise(batch, 784), classes(10, batch))


def rowwise(on: Engine, times: int) -> Task:
    def loss(values: Any, target: Any) -> Any:
        x, gate, *gains = values
        mixed = on.layer_norm(on.gelu(x) * on.sigmoid(gate) + x, (1024,), *gains)
        return on.sum(on.softmax(mixed, -1) * target)

    shape = (2048 * times, 1024)
    return on.value_and_grad(loss), (
        [noise(*shape), noise(*shape), noise(1024), noise(1024)],
        noise(*shape),
    )


def lstm(on: Engine, times: int) -> Task:
    def loss(weights: Any, steps: Any, start: Any, labels: Any) -> Any:
        return on.cross_entropy(perceptron(weights[1:], on.lstm(steps, start, *weights[0])), labels)

    batch = 16 * times
    start = np.zeros((batch, 64), np.float32)
    return on.training(
        loss, layers(96, 256) + layers(64, 10), noise(100, batch, 32), start, classes(10, batch)
    )


def gmm(on: Engine, times: int) -> Task:
    count, components, size = 1000 * times, 25, 20

    def likelihood(mixture: Any, points: Any, lower: Any, diagonal: Any) -> Any:
        logits, centres, log_scales, shears = mixture
        roots = shears * lower + on.exp(log_scales)[:, :, None] * diagonal
        whitened = (points[None] - centres[:, None]) @ on.transpose(roots, 1, 2)
        scores = (logits + on.sum(log_scales, 1))[:, None] - 0.5 * on.sum(whitened * whitened, 2)
        return (
            on.sum(on.logsumexp(scores, 0))
            - count * on.logsumexp(logits, 0)
            - 0.5 * on.sum(roots * roots)
        )

    mixture = [noise(components, *[size] * rank, scale=0.3, dtype=float) for rank in (0, 1, 1, 2)]
    return on.value_and_grad(likelihood), (
        mixture,
        noise(count, size, dtype=float),
        np.tri(size, k=-1),
        np.eye(size),
    )


def ode(on: Engine, times: int) -> Task:
    def energy(ring: Any, state: Any) -> Any:
        stiffness, friction = ring

        def rate(state: Any) -> Any:
            angle, speed = state[0], state[1]
            before = on.concat([angle[-1:], angle[:-1]], 0)
            after = on.concat([angle[1:], angle[:1]], 0)
            pull = stiffness * (before - 2 * angle + after) - on.sin(angle) - friction * speed
            return on.stack([speed, pull], 0)

        def runge_kutta(state: Any, _: None) -> Any:
            k1 = rate(state)
            k2 = rate(state + 0.005 * k1)
            k3 = rate(state + 0.005 * k2)
            k4 = rate(state + 0.01 * k3)
            return state + 0.01 / 6 * (k1 + 2 * k2 + 2 * k3 + k4), None

        return on.sum(on.scan(runge_kutta, state, None, length=500)[0] ** 2)

    count = 32 * times
    ring = [1 + noise(count, scale=0.1, dtype=float), 0.1 + noise(count, scale=0.01, dtype=float)]
    return on.value_and_grad(energy), (ring, noise(2, count, dtype=float))


WORKLOADS: list[Workload] = [mlp, tiny_mlp, cnn, gpt, pinn, hvp, rowwise, lstm, gmm, ode]
