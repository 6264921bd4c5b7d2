"""Runs a function's body line by line, to learn whether a later call may skip it."""

import contextlib
import dataclasses
import dis
import functools
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .closure import compares_identities, inner_codes, own_functions
from .purity import IMPURE_METHODS, is_library
from .reach import Reach, Unknowable
from .snapshot import Check, difference


@dataclasses.dataclass
class _Line:
    """The names that one line of code uses."""

    globals: set[str] = dataclasses.field(default_factory=set)
    # Of attributes and of closure cells.
    names: set[str] = dataclasses.field(default_factory=set)
    # Its strings, which may name attributes.
    texts: set[str] = dataclasses.field(default_factory=set)
    imports: set[str] = dataclasses.field(default_factory=set)


@functools.lru_cache(maxsize=4096)
def _lines_of(code: types.CodeType, first_line: int) -> dict[int | None, _Line]:
    """Code objects compare as equal wherever they start, so that is a part of the key."""
    lines: dict[int | None, _Line] = {}
    for step in dis.get_instructions(code):
        number = step.positions.lineno if step.positions else None
        if step.opname == "MATCH_CLASS":
            lines.setdefault(number, _Line()).names.add("getattr")
        if not isinstance(step.argval, str):
            continue
        line = lines.setdefault(number, _Line())
        if step.opcode in dis.hasconst:
            line.texts.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            line.imports.add(step.argval)
        elif step.opname.endswith(("_GLOBAL", "_NAME", "_GLOBALS")):
            line.globals.add(step.argval)
        elif step.opcode in dis.hasname or step.argval in code.co_freevars:
            line.names.add(step.argval)
    return lines


def reach_of_own_code(fn: Any) -> Reach:
    """What the code of the user's functions behind `fn` could read.

    Nothing runs, so it leaves out the functions that they call, and what no snapshot can hold.
    """
    reach = Reach(is_lenient=True)
    with contextlib.suppress(Unknowable):
        reach.add(fn, "the function")
        for function in own_functions(fn):
            code = function.__code__
            reach.start(code)
            for line in _lines_of(code, code.co_firstlineno).values():
                reach.use_names(line.names - IMPURE_METHODS)
                reach.use_globals(function.__globals__, {}, line.globals)
    return reach


def named_by(fn: Any) -> list[Any]:
    return reach_of_own_code(fn).named()


class ReadTracker:
    """One run of a body. Afterwards it has the `checks` of a snapshot, or a `reason` for none."""

    def __init__(self) -> None:
        self._reach = Reach()
        self.checks: list[Check] = self._reach.checks
        self.named = self._reach.named
        self.reason = ""
        # Whether code has run that could tell a symbolic size from an int.
        self.needs_plain_sizes = False
        # Whether code has run that could tell two tracers for one tensor apart.
        self.compares = False
        # By the ids of a function's code and of its globals: the lines that have yet to run.
        self._lines_left: dict[tuple[int, int], dict[int | None, _Line]] = {}
        self._kept: list[Any] = []
        self._made_here: set[types.CodeType] = set()

    def run(
        self,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        statics: Sequence[Any],
    ) -> Any:
        """The body gets copies of its arguments, which share only their `statics`."""
        if sys.gettrace() is not None:
            self.reason = "a debugger or another trace function is at work"
            return fn(*args, **kwargs)
        with self._giving_up():
            self._reach.add(fn, "the function")
            for static in statics:
                self._reach.add(static, "an argument")
        sys.settrace(self)
        try:
            return fn(*args, **kwargs)
        finally:
            if sys.gettrace() is self:
                sys.settrace(None)
            else:
                self.reason = "its trace was cut short"
            if not self.reason and (change := difference(self.checks)):
                self.reason = f"it has effects: after it, {change}"
            self.needs_plain_sizes |= self._reach.uses_json

    @contextlib.contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except Unknowable as reason:
            self.reason = str(reason)
        except Exception as error:
            # An odd object must cost no more than the shortcut.
            self.reason = f"it uses an object that cannot be inspected ({error!r})"

    def __call__(self, frame: types.FrameType, event: str, arg: Any) -> Any:
        """The interpreter calls this when any function starts."""
        key = id(frame.f_code), id(frame.f_globals)
        if key not in self._lines_left:
            self._kept += frame.f_code, frame.f_globals
            self._lines_left[key] = {}
            if not is_library(frame.f_globals.get("__name__")):
                self._start(frame, self._lines_left[key])
        return self._on_line if self._lines_left[key] and not self.reason else None

    def _start(self, frame: types.FrameType, lines_left: dict[int | None, _Line]) -> None:
        code = frame.f_code
        self.needs_plain_sizes |= "type" in code.co_names and "int" in code.co_names
        self.compares |= compares_identities(code)
        if self.reason:
            return
        lines_left.update(_lines_of(code, code.co_firstlineno))
        self._made_here.update(inner_codes(code))
        with self._giving_up():
            # The library may have looked it up, as it does a module's `forward`.
            self._reach.use_names([code.co_name])
            if not self._reach.start(code) and code.co_freevars and code not in self._made_here:
                raise Unknowable(f"it calls {code.co_qualname}, whose closure is out of sight")
            self._use(frame, lines_left.pop(None, _Line()))

    def _on_line(self, frame: types.FrameType, event: str, arg: Any) -> Any:
        line = self._lines_left[id(frame.f_code), id(frame.f_globals)].pop(frame.f_lineno, None)
        if line is not None and not self.reason:
            with self._giving_up():
                self._use(frame, line)
        return self._on_line

    def _use(self, frame: types.FrameType, line: _Line) -> None:
        self._reach.use_texts(line.texts)
        self._reach.use_names(line.names)
        self._reach.use_globals(frame.f_globals, frame.f_builtins, line.globals)
        for name in line.imports:
            self._reach.use_import(frame, name)


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """For a function that runs ahead of its graph, but is no part of the body."""
    tracker = sys.gettrace()
    if isinstance(tracker, ReadTracker):
        sys.settrace(None)
    try:
        yield
    finally:
        if isinstance(tracker, ReadTracker):
            sys.settrace(tracker)
