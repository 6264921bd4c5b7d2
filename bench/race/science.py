"""Ten scientific programs in `float64`, each in its plainest spelling.

In those that loop, `times` multiplies the steps. In the others it multiplies the data.
"""

from typing import Any

import numpy as np
from engines import Engine
from parts import Task, Workload, classes, counts, noise, uniform


def doubles(*shape: int, scale: float = 1.0) -> Any:
    return noise(*shape, scale=scale, dtype=float)


def memory_kernel(on: Engine, times: int, mean_gain: float = 0) -> Task:
    """The gradient of a delay equation, which carries its whole trajectory and fills it in."""
    steps, delay, width = 2000 * times, 7, 16

    def energy(gains: Any, trajectory: Any, rows: Any) -> Any:
        def fill(known: Any, row: Any) -> Any:
            value = 0.9 * known[row - 1] + 0.1 * on.tanh(gains * known[row - delay])
            return on.index_put(known, (row,), value), None

        return on.sum(on.scan(fill, trajectory, rows)[0] ** 2)

    return on.grad(energy), (
        mean_gain + doubles(width),
        doubles(delay + steps, width),
        delay + np.arange(steps),
    )


def hidden_markov(on: Engine, times: int, symbols: int = 8000) -> Task:
    """The gradient of the forward algorithm, with far more symbols than steps."""
    steps, states = 1500 * times, 12

    def likelihood(model: Any, prior: Any, sequence: Any) -> Any:
        transitions, emissions = model

        def observe(belief: Any, symbol: Any) -> Any:
            return on.logsumexp(belief[:, None] + transitions, 0) + emissions[symbol], None

        return on.logsumexp(on.scan(observe, prior, sequence)[0], 0)

    model = [doubles(states, states), doubles(symbols, states)]
    return on.grad(likelihood), (model, doubles(states), classes(symbols, steps))


def gaussian_process(on: Engine, times: int) -> Task:
    """The negative log marginal likelihood, and its gradient in the hyperparameters."""
    count, features = 1000 * times, 4

    def surprise(hyperparameters: Any, points: Any, values: Any, eye: Any) -> Any:
        log_scales, log_variance = hyperparameters
        scaled = points * on.exp(log_scales)
        distances = on.sum((scaled[:, None] - scaled) ** 2, 2)
        root = on.linalg.cholesky(on.exp(-0.5 * distances) + on.exp(log_variance) * eye)
        return 0.5 * on.sum(on.solve_lower(root, values) ** 2) + on.sum(on.log(on.diagonal(root)))

    return on.value_and_grad(surprise), (
        [doubles(features, scale=0.1), doubles(1, scale=0.1)],
        doubles(count, features),
        doubles(count, 1),
        np.eye(count),
    )


def dense_solve(on: Engine, times: int) -> Task:
    """The gradient of a linear system's solution, in its matrix."""
    size = 1200 * times

    def loss(matrix: Any, sides: Any) -> Any:
        return on.sum(on.linalg.solve(matrix, sides) ** 2)

    # The diagonal outgrows the noise's eigenvalues, which keeps the system well conditioned.
    matrix = doubles(size, size) + 60 * times**0.5 * np.eye(size)
    return on.value_and_grad(loss), (matrix, doubles(size, 3))


def kalman(on: Engine, times: int) -> Task:
    """The gradient of a Kalman filter's negative log likelihood, in its three matrices."""
    steps, states, sensors = 400 * times, 8, 3

    def surprise(model: Any, mean: Any, covariance: Any, sensor_noise: Any, readings: Any) -> Any:
        dynamics, disturbance, sensing = model

        def assimilate(estimate: Any, reading: Any) -> Any:
            mean, covariance, so_far = estimate
            mean = dynamics @ mean
            covariance = dynamics @ covariance @ dynamics.T + disturbance @ disturbance.T
            root = on.linalg.cholesky(sensing @ covariance @ sensing.T + sensor_noise)
            weights = on.solve_lower(root, sensing @ covariance)
            residual = on.solve_lower(root, reading - sensing @ mean)
            so_far = so_far + 0.5 * on.sum(residual * residual) + on.sum(on.log(on.diagonal(root)))
            return (mean + weights.T @ residual, covariance - weights.T @ weights, so_far), None

        return on.scan(assimilate, (mean, covariance, on.sum(mean * 0)), readings)[0][2]

    model = [doubles(states, states, scale=scale) for scale in (0.2, 0.3)]
    return on.grad(surprise), (
        [*model, doubles(sensors, states)],
        doubles(states, 1),
        np.eye(states),
        np.eye(sensors),
        doubles(steps, sensors, 1),
    )


def arm(on: Engine, times: int) -> Task:
    """The Jacobians of the recursive Newton-Euler algorithm, for many states of a robot's arm.

    A state is the joints' angles, then their speeds, and then their accelerations.
    """
    joints = 7

    def three_by_three(*entries: Any) -> Any:
        return on.reshape(on.stack(list(entries)), (3, 3))

    def cross_matrix(vector: Any) -> Any:
        x, y, z = vector[0], vector[1], vector[2]
        zero = on.zeros_like(x)
        return three_by_three(zero, -z, y, z, zero, -x, -y, x, zero)

    def spatial(diagonal: Any, corner: Any) -> Any:
        upper = on.concat([diagonal, on.zeros_like(corner)], 1)
        return on.concat([upper, on.concat([corner, diagonal], 1)], 0)

    def rotation(angle: Any) -> Any:
        cosine, sine, zero = on.cos(angle), on.sin(angle), on.zeros_like(angle)
        about_z = three_by_three(cosine, sine, zero, -sine, cosine, zero, zero, zero, zero + 1)
        return spatial(about_z, on.zeros_like(about_z))

    def inverse_dynamics(state: Any, model: Any) -> Any:
        mounts, inertias, axis, acceleration = model
        velocity = on.zeros_like(axis)
        transforms, forces = [], []
        for joint in range(joints):
            transform, inertia = rotation(state[joint]) @ mounts[joint], inertias[joint]
            relative = axis * state[joints + joint]
            velocity = transform @ velocity + relative
            crossing = spatial(cross_matrix(velocity[:3]), cross_matrix(velocity[3:]))
            driven = axis * state[2 * joints + joint]
            acceleration = transform @ acceleration + driven + crossing @ relative
            transforms.append(transform)
            forces.append(inertia @ acceleration - crossing.T @ (inertia @ velocity))
        for parent in reversed(range(joints - 1)):
            forces[parent] = forces[parent] + transforms[parent + 1].T @ forces[parent + 1]
        return on.stack([force[2] for force in forces])

    def linearize(states: Any, model: Any) -> Any:
        return on.vmap(on.jacfwd(lambda state: inverse_dynamics(state, model)))(states)

    # Each joint turns about z, and gravity is an acceleration of the base along it.
    axis, gravity = np.eye(6)[[2, 5]]
    return linearize, (
        doubles(64 * times, 3 * joints),
        [doubles(joints, 6, 6, scale=0.4), doubles(joints, 6, 6), axis, gravity],
    )


def bundle(on: Engine, times: int) -> Task:
    """For bundle adjustment, the Jacobian of each sighting in its camera and its landmark."""
    views, landmarks, sightings_of_each = 200, 20_000 * times, 5

    def pixel(unknowns: Any) -> Any:
        turn, shift, place = unknowns[:3], unknowns[3:6], unknowns[9:]
        focal_length, quadratic, quartic = unknowns[6], unknowns[7], unknowns[8]
        angle = on.sqrt(on.sum(turn * turn))
        axis, cosine = turn / angle, on.cos(angle)
        # Rodrigues' formula.
        across, along = on.linalg.cross(axis, place), axis * on.sum(axis * place)
        seen = place * cosine + across * on.sin(angle) + along * (1 - cosine) + shift
        flat = -seen[:2] / (seen[2] - 10)
        square = on.sum(flat * flat)
        return focal_length * (1 + square * (quadratic + quartic * square)) * flat

    def linearize(cameras: Any, places: Any, which_camera: Any, which_place: Any) -> Any:
        unknowns = on.concat([cameras[which_camera], places[which_place]], 1)
        return on.vmap(on.jacfwd(pixel))(unknowns)

    return linearize, (
        doubles(views, 9, scale=0.4),
        doubles(landmarks, 3),
        classes(views, landmarks * sightings_of_each),
        np.repeat(np.arange(landmarks), sightings_of_each),
    )


def langevin(on: Engine, times: int) -> Task:
    """Unadjusted Langevin steps on the posterior of a Poisson regression."""
    steps, cases, size = 200 * times, 600, 18

    def sample(start: Any, design: Any, events: Any, draws: Any) -> Any:
        def log_posterior(weights: Any) -> Any:
            fit = on.sum(events * (design @ weights) - on.exp(design @ weights))
            return fit - 0.5 * on.sum(weights * weights)

        def diffuse(weights: Any, draw: Any) -> Any:
            return weights + 1e-4 * on.grad(log_posterior)(weights) + 0.014 * draw, None

        return on.scan(diffuse, start, draws)[0]

    return sample, (
        doubles(size, scale=0.05),
        doubles(cases, size),
        counts(1, cases),
        doubles(steps, size),
    )


def pair_forces(on: Engine, times: int) -> Task:
    """The gradient of a softened Lennard-Jones potential over a list of neighbours."""
    atoms, neighbours, reach = 30_000 * times, 30, 200

    def potential(places: Any, own: Any, other: Any) -> Any:
        closeness = 1 / (on.sum((places[own] - places[other]) ** 2, 1) + 1)
        return on.sum(closeness**6 - closeness**3)

    places, own = doubles(atoms, 3), np.repeat(np.arange(atoms), neighbours)
    return on.grad(potential), (places, own, (own + 1 + classes(reach, own.size)) % atoms)


def wave(on: Engine, times: int) -> Task:
    """The gradient of leapfrog steps of a wave on a periodic grid, in the medium."""
    steps, grid = 150 * times, (200, 200)

    def energy(medium: Any, initial: Any) -> Any:
        def leapfrog(fields: Any, _: None) -> Any:
            before, now = fields
            up, down, left, right = (on.roll(now, by, dim) for dim in (0, 1) for by in (1, -1))
            return (now, 2 * now - before + medium * (up + down + left + right - 4 * now)), None

        _, last = on.scan(leapfrog, (initial, initial), None, length=steps)[0]
        return on.sum(last**2)

    return on.grad(energy), (uniform(0.1, 0.2, *grid), doubles(*grid))


WORKLOADS: list[Workload] = [
    memory_kernel,
    hidden_markov,
    gaussian_process,
    dense_solve,
    kalman,
    arm,
    bundle,
    langevin,
    pair_forces,
    wave,
]
