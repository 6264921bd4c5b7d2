"""Lets tapes own the backward functions that they record, in a way that the collector can see."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

Function = Callable[..., Any]


class Functions:
    """Those of one tape. Each lasts until the tape is freed, or the library drops its ticket."""

    def __init__(self, copied: "Functions | None") -> None:
        self.by_ticket: weakref.WeakKeyDictionary[Function, Function] = weakref.WeakKeyDictionary(
            copied.by_ticket if copied else None
        )


# By the address of a tape's recording, which is all that the library knows of the tape.
_of_recording: weakref.WeakValueDictionary[int, Functions] = weakref.WeakValueDictionary()


def adopt(tape: object, recording: int, copied: int | None = None) -> None:
    """Makes `tape` the owner of what it will record, and of what it has from the tape it copies."""
    functions = Functions(None if copied is None else _of_recording.get(copied))
    vars(tape)["_functions"] = _of_recording[recording] = functions


def ticket_for(function: Function, recordings: Sequence[int]) -> Function:
    """What the library keeps in place of `function`: a weak link, if tapes own all `recordings`."""
    owners = [owner for each in recordings if (owner := _of_recording.get(each)) is not None]
    if len(owners) < len(recordings):
        return function
    own = functools.partial(function)
    link: Function = weakref.proxy(own)
    ticket = functools.partial(link)
    for owner in owners:
        owner.by_ticket[ticket] = own
    return ticket
