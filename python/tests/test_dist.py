import os
import subprocess
import sys

import pytest

START = """
import sys
import numpy as np
import gradfuse as gf
from gradfuse import dist
rank = dist.rank()
assert dist.world_size() == 2
"""

TRAINING = """
gf.manual_seed(rank)
model = gf.nn.cast(gf.nn.Sequential(gf.nn.Linear(5, 7), gf.tanh, gf.nn.Linear(7, 3)), gf.float64)
dist.broadcast(model, root=1)
alone = gf.clone(model)

def make_step(model, reduce):
    adam = gf.optim.Adam(gf.parameters(model), lr=0.05)
    def step(x, y):
        adam.step(reduce(gf.grad(lambda m: gf.cross_entropy(m(x), y))(model)))
    return gf.compile(step, fullgraph=True)

shared, lone = make_step(model, lambda g: dist.all_reduce(g, "mean")), make_step(alone, lambda g: g)
random = np.random.default_rng(0)
for _ in range(20):
    x, y = gf.tensor(random.standard_normal((8, 5))), gf.tensor(random.integers(3, size=8))
    shared(x[4 * rank : 4 * rank + 4], y[4 * rank : 4 * rank + 4])
    lone(x, y)
assert shared.stats().captures == 1
for a, b in zip(gf.parameters(model), gf.parameters(alone)):
    np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=0, atol=1e-12)

mixed = {"half": gf.full((2,), rank + 1, dtype=gf.float16), "count": gf.tensor(2**60 + rank)}
mixed["none"] = gf.zeros(0)
assert [x.tolist() for x in dist.all_reduce(mixed).values()] == [[3, 3], 2**61 + 1, []]

# The losses of the ranks add up to 3 (x0^2 + x1^2)^2, at x0 = 1 and x1 = 2.
loss = lambda x: (rank + 1) * dist.all_reduce(x * x) ** 2
x = gf.tensor(rank + 1.0)
whole = gf.compile(fullgraph=True)
for gradient in (gf.grad(loss), whole(gf.grad(loss)), gf.grad(whole(loss))):
    assert gradient(x).item() == 60 * (rank + 1)
assert gf.grad(gf.grad(loss))(x).item() == [132, 204][rank]

# A rank that has no use for the result still takes part.
used = gf.compile(lambda x: [dist.all_reduce(x), x][rank], fullgraph=True)
assert used(x).item() == [3, 2][rank]
print("done")
"""

DIFFERENT = """
x = gf.ones(2)
for tree in (x[rank:], {"ab"[rank]: x}, [x] * rank, x.to([gf.float32, gf.float64][rank])):
    for call in (dist.all_reduce, dist.broadcast, gf.compile(dist.all_reduce)):
        try:
            call(tree)
        except gf.ShapeError as error:
            assert "differs from rank" in str(error)
        else:
            sys.exit("no error")
assert dist.all_reduce(gf.tensor(1)).item() == 2
print("done")
"""


def on_two_ranks(program, start=START):
    settings = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    command = ["mpirun", "--oversubscribe", "-n", "2", sys.executable, "-c", start + program]
    return subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize(
    "program", [TRAINING, DIFFERENT], ids=["follow_one", "with_other_trees_raise"]
)
def test_two_ranks(program):
    result = on_two_ranks(program)
    assert (result.returncode, result.stdout.count("done")) == (0, 2), result.stderr


@pytest.mark.parametrize("end", ["raise KeyError", "sys.exit(0)", "__import__('os').abort()"])
def test_a_rank_that_ends_early_ends_the_job(end):
    result = on_two_ranks(f"if rank == 1: {end}\ndist.all_reduce(gf.ones(3))\nprint('done')")
    assert result.returncode != 0 and "done" not in result.stdout
    assert "abort" in end or "rank 1 has ended" in result.stderr


ORDERS = [
    "import gradfuse as gf; from mpi4py import MPI",
    "from mpi4py import MPI; import gradfuse as gf",
]
RANK = "\nrank = MPI.COMM_WORLD.rank\n"


@pytest.mark.parametrize("imports", ORDERS)
@pytest.mark.parametrize(
    "end", ["raise SystemExit", "MPI.Finalize(); exit()", "gf.dist.rank(); MPI.Finalize(); exit()"]
)
def test_a_rank_that_ends_before_its_first_message_is_noticed(imports, end):
    result = on_two_ranks(f"if rank == 1: {end}\ngf.dist.all_reduce(gf.ones(1))", imports + RANK)
    assert result.returncode != 0 and "rank 1 has ended" in result.stderr


def test_a_rank_that_finalises_after_a_message_is_noticed():
    program = "gf.dist.broadcast(())\nif rank == 0: gf.dist.all_reduce(gf.ones(1))\nMPI.Finalize()"
    assert "rank 1 has ended" in on_two_ranks(program, ORDERS[0] + RANK).stderr


def test_ranks_that_send_nothing_need_nothing_of_each_other():
    program = """
if rank == 0:
    import gradfuse as gf
    assert gf.dist.world_size() == 2
MPI.COMM_WORLD.Barrier()
if rank == 1:
    __import__("time").sleep(1)
    assert not MPI.COMM_WORLD.Iprobe()
"""
    result = on_two_ranks(program, "from mpi4py import MPI" + RANK)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_thread_that_mpi_does_not_serve_is_refused():
    program = """
from concurrent.futures import ThreadPoolExecutor
gf.dist.rank()
error = ThreadPoolExecutor().submit(gf.dist.all_reduce, gf.ones(1)).exception()
assert "threading level" in str(error) and gf.dist.all_reduce(gf.ones(1)).item() == 2
"""
    start = "import mpi4py; mpi4py.rc.thread_level = 'funneled'; import gradfuse as gf"
    result = on_two_ranks(program, start)
    assert result.returncode == 0, result.stderr


def test_a_rank_that_never_starts_mpi_holds_up_no_other():
    program = """
if os.environ["OMPI_COMM_WORLD_RANK"] == "0":
    subprocess.run([sys.executable, "-c", "import gradfuse"], check=True)
    time.sleep(1)
    print(gf.dist.world_size(), flush=True)
    gf.dist.all_reduce(gf.ones(1))
"""
    result = on_two_ranks(program, "import os, subprocess, sys, time, gradfuse as gf")
    assert result.stdout.startswith("2") and "rank 1 has ended" in result.stderr


def test_a_program_that_starts_and_ends_mpi_itself_is_noticed():
    start = f"import mpi4py; mpi4py.rc.initialize = False; {ORDERS[0]}; MPI.Init(){RANK}"
    result = on_two_ranks("if rank == 0: gf.dist.all_reduce(gf.ones(1))\nMPI.Finalize()", start)
    assert "rank 1 has ended" in result.stderr
