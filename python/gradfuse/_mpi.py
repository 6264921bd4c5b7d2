"""The transport that `dist` makes from mpi4py. `mpi/world.cpp` is its twin, and has the reasons."""

import atexit
import contextlib
import functools
import importlib.util
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import _core
from ._errors import Error

_MODULE = "mpi4py.MPI"
_ENDED_SERVICE = "gradfuse-ended"


class _Transport:
    def __init__(self, mpi: Any) -> None:
        self._mpi = mpi
        self.rank, self.size = mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size
        self._types = {
            _core.float32: mpi.FLOAT,
            _core.float64: mpi.DOUBLE,
            _core.int64: mpi.INT64_T,
        }
        self._channel: Any = None
        self._copying: Any = None

    def serves_this_thread(self) -> bool:
        mpi = self._mpi
        if mpi.Is_finalized():
            raise Error("dist: MPI has been finalised")
        return bool(mpi.Query_thread() >= mpi.THREAD_SERIALIZED or mpi.Is_thread_main())

    def connect(self) -> bool:
        if self._channel is None:
            self._channel, self._copying = self._mpi.COMM_WORLD.Idup()
        return bool(self._copying.Test())

    @contextlib.contextmanager
    def _name_service(self) -> Iterator[Any]:
        options = self._mpi.Info.Create({"range": "nspace"})
        with contextlib.suppress(self._mpi.Exception):
            yield options
        options.Free()

    def announce_end(self) -> None:
        with self._name_service() as options:
            self._mpi.Publish_name(_ENDED_SERVICE, str(self.rank), options)

    def find_ended(self) -> int | None:
        rank = None
        with self._name_service() as options:
            rank = int(self._mpi.Lookup_name(_ENDED_SERVICE, options))
        return rank

    def sum(self, memory: memoryview, dtype: _core.DType) -> None:
        self._channel.Allreduce(self._mpi.IN_PLACE, [memory, self._types[dtype]])

    def broadcast(self, memory: memoryview, root: int) -> None:
        self._channel.Bcast([memory, self._mpi.BYTE], root)


def world() -> _core._Communicator:
    """It sends nothing. If it has to start MPI, that waits for the other ranks."""
    try:
        importlib.import_module(_MODULE)
    except (ImportError, RuntimeError) as error:
        raise Error(f"dist: needs mpi4py and an MPI library, but {error}") from error
    return _joined()


@functools.cache
def _joined() -> _core._Communicator:
    if not _is_running():
        raise Error("dist: MPI has been finalised, or mpi4py has been told not to start it")
    mpi = sys.modules[_MODULE]
    communicator = _core._Communicator(_Transport(mpi))
    # `MPI.Finalize()` deletes this attribute first.
    key = mpi.Comm.Create_keyval(delete_fn=lambda *_: communicator.leave())
    mpi.COMM_SELF.Set_attr(key, None)
    return communicator


def _is_running() -> bool:
    mpi = sys.modules.get(_MODULE)
    return mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized()


def _watch(mpi: Any) -> None:
    """A rank has to leave even if it never calls `dist`, since another may be waiting for it."""
    finalize = mpi.Finalize

    @functools.wraps(finalize)
    def join_and_finalize() -> None:
        if _is_running():
            _joined()
        finalize()

    mpi.Finalize = join_and_finalize
    if _is_running():
        _joined()


@atexit.register
def _leave() -> None:
    """mpi4py ends MPI only when Python's functions can no longer run."""
    # An exception ends the whole job, so then no rank is left waiting.
    if _MODULE not in sys.modules and not hasattr(sys, "last_value") and _core._is_launched_rank():
        with contextlib.suppress(Error):
            world()
    if _is_running():
        _joined().leave()
    _joined.cache_clear()


class _ImportWatcher:
    """Calls `_watch` when the program imports MPI. Importing it here would start it."""

    _is_asking = False

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != _MODULE or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_watch(module: ModuleType) -> None:
            execute(module)
            _watch(module)

        spec.loader.exec_module = execute_and_watch
        return spec  # type: ignore[no-any-return]


if _MODULE in sys.modules:
    _watch(sys.modules[_MODULE])
sys.meta_path.insert(0, _ImportWatcher())
