"""Notices that a body changes what an opaque function reads, after it has called that function.

The function runs with the graph, when the body has returned, and so would see the change too soon.
"""

import threading
from collections.abc import Callable
from typing import Any

from .. import _core
from .._errors import GraphCaptureError
from .read_tracker import reach_of_own_code
from .snapshot import Check, difference


class _Calls(threading.local):
    # The name and the snapshot of each that has yet to run. None outside a compiled body.
    waiting: list[tuple[str, list[Check]]] | None = None


_calls = _Calls()


def note_call(name: str, fn: Callable[..., Any]) -> None:
    if _calls.waiting is not None:
        _calls.waiting.append((name, reach_of_own_code(fn).checks))


def check_calls() -> None:
    """For the moment before they run."""
    while _calls.waiting:
        name, checks = _calls.waiting.pop()
        if change := difference(checks):
            raise GraphCaptureError(
                f"{name} is opaque, so it runs after the body that calls it, but by then {change}. "
                "Pass that as an argument, or change it outside the compiled function"
            )


def run_body(run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if _calls.waiting is not None:
        return run(*args, **kwargs)
    _calls.waiting = []
    try:
        result = run(*args, **kwargs)
        # If the call has gone on eagerly, they have run already.
        if _core._is_compiling():
            check_calls()
        return result
    finally:
        _calls.waiting = None
