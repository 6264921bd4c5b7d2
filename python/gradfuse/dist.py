"""Several processes that `mpirun` has started, or one alone. It needs the package mpi4py.

All ranks must make the same calls in the same order, on trees of one form. If they do not, or one
has ended, the call raises on all the others.
"""

import atexit
import functools
from typing import Any, Literal

from . import _core
from ._errors import Error

__all__ = ["all_reduce", "broadcast", "rank", "world_size"]


@functools.cache
def _world() -> _core._Communicator:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise Error(f"dist: needs mpi4py and an MPI library, but {error}") from error
    # The program's own messages never meet these.
    world = MPI.COMM_WORLD.Dup()
    types = {_core.float32: MPI.FLOAT, _core.float64: MPI.DOUBLE, _core.int64: MPI.INT64_T}
    communicator = _core._Communicator(
        world.rank,
        world.size,
        lambda memory, dtype: world.Allreduce(MPI.IN_PLACE, [memory, types[dtype]]),
        lambda memory, root: world.Bcast([memory, MPI.BYTE], root),
    )

    @atexit.register
    def leave() -> None:
        if not MPI.Is_finalized():
            communicator.leave()
        _world.cache_clear()

    return communicator


def rank() -> int:
    return _world().rank()


def world_size() -> int:
    return _world().size()


def all_reduce(tree: Any, op: Literal["sum", "mean"] = "sum") -> Any:
    """Each leaf's sum or mean over the ranks. It can be compiled, and has a gradient."""
    if op not in ("sum", "mean"):
        raise Error(f'all_reduce: op must be "sum" or "mean", but got {op!r}')
    return _world().all_reduce(tree, op == "mean")


def broadcast(tree: Any, root: int = 0) -> Any:
    """The values that `root` has, detached. It also assigns them to the tree's variables."""
    return _world().broadcast(tree, root)
