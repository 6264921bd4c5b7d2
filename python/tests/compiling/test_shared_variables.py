import operator
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import gradfuse as gf


def test_augmented_assignments_on_threads_lose_nothing():
    count, scale = gf.Variable(0), gf.Variable(1.0)

    def work(_):
        for _ in range(500):
            operator.isub(operator.iadd(count, 3), 1)
            operator.itruediv(operator.imul(scale, 4), 4)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (count.item(), scale.item()) == (4000, 1)


def sgd(weights):
    optimizer, gradients = gf.optim.SGD(weights, lr=1.0), [gf.ones_like(w) for w in weights]
    return lambda: optimizer.step(gradients)


def lbfgs(weights):
    optimizer = gf.optim.LBFGS(weights, max_iter=2, history_size=1)
    return lambda: optimizer.step(lambda: sum(w.sum() for w in weights))


@pytest.mark.parametrize("make_step", [sgd, lambda weights: gf.compile(sgd(weights)), lbfgs])
def test_a_snapshot_beside_training_is_of_one_step(make_step, tmp_path):
    weights = [gf.Variable(gf.zeros(4)) for _ in range(40)]
    step, stop = make_step(weights), threading.Event()
    step()
    with ThreadPoolExecutor(1) as pool:
        trainer = pool.submit(lambda: [step() for _ in iter(stop.is_set, True)])
        try:
            for _ in range(20):
                gf.io.save(tmp_path / "model", weights)
                saved = gf.io.load_safetensors(tmp_path / "model").values()
                for snapshot in (saved, gf.clone(weights)):
                    assert len({w[0].item() for w in snapshot}) == 1
        finally:
            stop.set()
        trainer.result()
