"""Workloads for a GPU. As they stand they are small enough for an emulated one."""

from typing import Any

import numpy as np
from engines import Engine
from parts import Task, Workload, noise

LANES = 256


def pendulums(on: Engine, times: int) -> Task:
    """The gradient of each of many simulations."""

    def energy(state: Any, gravity: Any) -> Any:
        def step(state: Any, _: Any) -> Any:
            angle, speed = state
            speed = speed - 0.01 * gravity * on.sin(angle)
            return (angle + 0.01 * speed, speed), None

        angle, speed = on.scan(step, (state[0], state[1]), None, length=500)[0]
        return angle**2 + speed**2

    slopes = on.vmap(on.grad(energy, (0, 1)), (0, None))
    return slopes, (noise(LANES * times, 2, scale=0.5), np.array(9.8, np.float32))


def predators(on: Engine, times: int) -> Task:
    """The same with an adaptive solver, so that each lane takes its own number of steps."""

    def total(rates: Any, start: Any, moments: Any) -> Any:
        def slope(_: Any, y: Any) -> Any:
            return on.stack([rates[0] * y[0] - y[0] * y[1], y[0] * y[1] - rates[1] * y[1]])

        return on.sum(on.odeint(slope, start, moments, 1e-6) ** 2)

    rates = 1.5 + noise(LANES * times, 2, scale=0.1)
    moments = np.linspace(0, 10, 11, dtype=np.float32)
    return on.vmap(on.grad(total), (0, None, None)), (rates, np.ones(2, np.float32), moments)


def option_price(on: Engine, times: int) -> Task:
    """The sensitivities of a mean over Monte Carlo paths."""
    days = 250

    def payoff(market: Any, shocks: Any) -> Any:
        def step(state: Any, shock: Any) -> Any:
            price, total = state
            price = price * on.exp(market[1] / days + market[2] * shock / days**0.5)
            return (price, total + price), None

        total = on.scan(step, (market[0], 0 * market[0]), shocks)[0][1]
        return on.relu(total / days - 1)

    def price(market: Any, shocks: Any) -> Any:
        return on.mean(on.vmap(payoff, (None, 0))(market, shocks))

    return on.grad(price), (np.array([1, 0.03, 0.2], np.float32), noise(LANES * times, days))


def large_product(on: Engine, times: int) -> Task:
    return on.matmul, (noise(16 * times, 16 * times), noise(16 * times, 16 * times))


WORKLOADS: list[Workload] = [pendulums, predators, option_price, large_product]
