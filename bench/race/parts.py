"""What workloads are made of."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from engines import Engine, Function

# A function, and its arguments as NumPy arrays.
Task = tuple[Function, Any]
# It takes an engine, and how many times its usual batch, or its usual steps, to work on.
Workload = Callable[[Engine, int], Task]

_random = np.random.default_rng(0)


def noise(*shape: int, scale: float = 1.0, dtype: Any = np.float32) -> Any:
    return (scale * _random.standard_normal(shape)).astype(dtype)


def classes(count: int, *shape: int) -> Any:
    return _random.integers(count, size=shape)


def uniform(low: float, high: float, *shape: int) -> Any:
    return _random.uniform(low, high, shape)


def counts(mean: float, *shape: int) -> Any:
    """Poisson numbers, in `float64`."""
    return _random.poisson(mean, shape).astype(float)


def layers(*widths: int) -> list[Any]:
    return [(noise(a, b, scale=a**-0.5), noise(b, scale=0.01)) for a, b in pairwise(widths)]


def kernels(inputs: int, outputs: int, side: int = 3) -> Any:
    weights = noise(outputs, inputs, side, side, scale=(side * side * inputs) ** -0.5)
    return weights, noise(outputs, scale=0.01)


def perceptron(weights: list[Any], x: Any, activation: Function = lambda x: x) -> Any:
    """The activation comes between the layers."""
    for number, (weight, bias) in enumerate(weights):
        x = (activation(x) if number else x) @ weight + bias
    return x
