"""Reading data and cutting it into batches."""

from collections.abc import Iterator
from typing import Any

from . import _core
from ._core import _load_idx as load_idx

__all__ = ["Batches", "load_idx"]


class Batches:
    """One pass over a tree of tensors in mini-batches along their first axis.

    The order is drawn at construction, so make a new one for each epoch.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int,
        *,
        shuffle: bool = True,
        drop_last: bool = False,
        generator: _core.Generator | None = None,
    ) -> None:
        self._epoch = _core._Batches(data, batch_size, shuffle, drop_last, generator)

    def __len__(self) -> int:
        return self._epoch.size()

    def __getitem__(self, index: int) -> Any:
        return self._epoch.batch(index)

    def __iter__(self) -> Iterator[Any]:
        return map(self._epoch.batch, range(len(self)))
