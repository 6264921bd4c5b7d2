"""Workloads that show whether gains carry over. Do not tune on them: write new ones for that."""

from typing import Any

import numpy as np
from engines import Engine
from parts import Task, Workload, classes, kernels, layers, noise, perceptron


def vae(on: Engine, times: int) -> Task:
    def loss(weights: Any, x: Any, draws: Any) -> Any:
        code = perceptron(weights[:2], x, on.silu)
        centre, log_spread = code[:, :19], code[:, 19:]
        spread = on.exp(log_spread)
        error = on.sigmoid(perceptron(weights[2:], centre + spread * draws, on.silu)) - x
        return on.mean(error**2) + on.mean((centre**2 + spread**2) / 2 - log_spread)

    batch = 333 * times
    return on.training(
        loss, layers(401, 210, 38) + layers(19, 210, 401), noise(batch, 401), noise(batch, 19)
    )


def denoiser(on: Engine, times: int) -> Task:
    def loss(weights: Any, noisy: Any, clean: Any) -> Any:
        x = on.silu(on.conv2d(noisy, *weights[0], padding=1))
        x = x + on.silu(on.conv2d(x, *weights[1], padding=1))
        return on.mean((on.conv2d(x, *weights[2], padding=1) - clean) ** 2)

    shape = (13 * times, 5, 37, 45)
    return on.training(
        loss, [kernels(5, 20), kernels(20, 20), kernels(20, 5)], noise(*shape), noise(*shape)
    )


def mixer(on: Engine, times: int) -> Task:
    def loss(weights: Any, x: Any, labels: Any) -> Any:
        for across, within, gains in weights[:-1]:
            turned = on.transpose(on.layer_norm(x, (72,), *gains), 1, 2)
            x = x + on.transpose(perceptron(across, turned, on.gelu), 1, 2)
            x = x + perceptron(within, on.layer_norm(x, (72,), *gains), on.gelu)
        return on.cross_entropy(perceptron(weights[-1], on.mean(x, 1)), labels)

    blocks = [
        (layers(49, 100, 49), layers(72, 200, 72), (1 + noise(72, scale=0.1), noise(72)))
        for _ in range(2)
    ]
    batch = 27 * times
    return on.training(loss, [*blocks, layers(72, 11)], noise(batch, 49, 72), classes(11, batch))


def molecules(on: Engine, times: int) -> Task:
    """The change of Lennard-Jones forces along a direction, forward over reverse."""

    def energy(places: Any) -> Any:
        gaps = places[:, :, None] - places[:, None]
        sixth = 1 / (on.sum(gaps * gaps, 3) + 0.5) ** 3
        return on.sum(sixth * sixth - sixth)

    def stiffness(places: Any, direction: Any) -> Any:
        return on.jvp(on.grad(energy), (places,), (direction,))

    shape = (9 * times, 147, 3)
    return stiffness, (noise(*shape, scale=3, dtype=float), noise(*shape, dtype=float))


def neural_ode(on: Engine, times: int) -> Task:
    def loss(weights: Any, state: Any, wanted: Any) -> Any:
        def midpoint(state: Any, _: None) -> Any:
            half = state + 0.025 * perceptron(weights, state, on.tanh)
            return state + 0.05 * perceptron(weights, half, on.tanh), None

        return on.mean((on.scan(midpoint, state, None, length=40)[0] - wanted) ** 2)

    weights = [tuple(part.astype(float) for part in layer) for layer in layers(6, 45, 45, 6)]
    shape = (100 * times, 6)
    return on.training(loss, weights, noise(*shape, dtype=float), noise(*shape, dtype=float))


def chains(on: Engine, times: int) -> Task:
    """A leapfrog step for many chains of a robust regression: `vmap` of `grad`."""

    def leap(places: Any, speeds: Any, x: Any, y: Any) -> Any:
        def surprise(place: Any) -> Any:
            return 2.5 * on.sum(on.log(1 + (x @ place - y) ** 2 / 4)) + on.sum(place * place) / 2

        speeds = speeds - 0.01 * on.vmap(on.grad(surprise))(places)
        return places + 0.01 * speeds, speeds

    shape = (70 * times, 23)
    return leap, (
        noise(*shape, dtype=float),
        noise(*shape, dtype=float),
        noise(1501, 23, dtype=float),
        noise(1501, dtype=float),
    )


def markov(on: Engine, times: int) -> Task:
    """The gradient of a hidden Markov model's likelihood."""

    def likelihood(model: Any, signals: Any, start: Any) -> Any:
        moves, centres = model

        def step(belief: Any, signal: Any) -> Any:
            fit = (signal[:, None] - centres) ** 2 / 2
            return on.logsumexp(belief[:, :, None] + moves, 1) - fit, None

        return on.sum(on.logsumexp(on.scan(step, start, signals)[0], 1))

    batch = 21 * times
    return on.value_and_grad(likelihood), (
        [noise(35, 35), noise(35)],
        noise(90, batch),
        np.zeros((batch, 35), np.float32),
    )


WORKLOADS: list[Workload] = [vae, denoiser, mixer, molecules, neural_ode, chains, markov]
