"""Programs that need none of the code that they were captured from."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from . import _core
from ._callables import holds_weights
from ._compile import name_of
from ._errors import Error
from ._modules.module import Module
from ._outline import outline_of, rebuilt
from ._wrapper import unwrapped
from .io import Path

_F = TypeVar("_F", bound=Callable[..., Any])


class _Mark(NamedTuple):
    entry_point: str | None
    overloads: bool


def _marked(caller: str, fn: _F, mark: _Mark) -> _F:
    name_of(caller, fn)

    @functools.wraps(fn, updated=())
    def method(*args: Any, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    vars(method)["_export_mark"] = mark
    return cast(_F, method)


def export(fn: _F) -> _F:
    """Makes a module's method an entry point, under its name, when the module is exported."""
    return _marked("export", fn, _Mark(None, overloads=False))


def overload_method(fn: _F | None = None, /, *, of: str = "forward") -> Any:
    """Makes a module's method a further signature of the entry point `of`.

    A call takes the first signature that fits. Without `fn`, this returns a decorator.
    """
    if fn is None:
        return functools.partial(overload_method, of=of)
    return _marked("overload_method", fn, _Mark(of, overloads=True))


class ExportedProgram:
    """Graphs, tree structures and weights. It is called and differentiated like any function."""

    def __init__(self, core: _core._Program) -> None:
        self._core = core

    def __call__(self, *args: Any) -> Any:
        return self.call("forward", *args)

    def call(self, entry_point: str, *args: Any) -> Any:
        """Arguments are matched to the example's by their paths, and need its static values."""
        return rebuilt(*self._core.call(entry_point, args, outline_of))

    def entry_points(self) -> list[str]:
        """Their names, sorted."""
        return self._core.entry_points()

    def weights(self) -> dict[str, _core.Variable]:
        """Its own copies of the variables and tensors that it uses. A module's have their paths."""
        return self._core.weights()

    def save(self, path: Path) -> None:
        """Writes a file for `load_program`."""
        self._core.save(path)

    def emit_object(self, path: Path, *, name: str = "", cpu: str = "", triple: str = "") -> None:
        """Writes an object file that needs only libc and libm, and a C header beside it.

        name: what the C functions' names start with. By default, the file's name.
        cpu: as LLVM names it, or "native". By default, the architecture's baseline.
        triple: "x86_64-linux-gnu" or "aarch64-linux-gnu". By default, this machine's.
        """
        self._core.emit_object(path, name, cpu, triple)


def _marks_of(fn: object) -> dict[str, _Mark]:
    """Of the methods to capture, by their names, in the order of their definitions."""
    is_module = isinstance(fn, Module)
    marks = {"forward": _Mark(None, False)} if not is_module or hasattr(fn, "forward") else {}
    for base in reversed(type(fn).__mro__) if is_module else ():
        for name in vars(base):
            if mark := getattr(inspect.getattr_static(fn, name), "_export_mark", None):
                marks[name] = mark
    return marks


def export_program(
    fn: Callable[..., Any],
    example_args: Any,
    *,
    dynamic: bool | None = None,
    phase: _core.Phase = _core.Phase.Eval,
) -> ExportedProgram:
    """Captures a function or a module as the entry point `forward`, and a module's marked methods.

    It raises for an opaque call or a value that is read. Each method runs on tracers: once, and
    again for each way in which symbolic sizes can be 1.

    example_args: a tuple of arguments, or one tensor. For several methods, a dict of those by name.
    dynamic: whether every size above 1 is symbolic. Otherwise only those of `mark_dynamic` are.
    """
    name_of("export_program", fn)
    inside = unwrapped(fn)
    marks = _marks_of(inside)
    examples = example_args
    if not isinstance(examples, Mapping):
        examples = dict.fromkeys(marks, example_args)
    if not marks or set(examples) != set(marks):
        raise Error(
            f"export_program: needs example arguments for the methods {sorted(marks)}, but got "
            f"them for {list(examples)}. Put a dict that is itself an argument in a tuple"
        )
    methods = [
        (
            mark.entry_point or name,
            mark.overloads,
            fn if name == "forward" else getattr(inside, name),
            tuple(examples[name]) if type(examples[name]) is tuple else (examples[name],),
        )
        for name, mark in marks.items()
    ]
    module = None if isinstance(inside, ExportedProgram) or not holds_weights(fn) else fn
    return ExportedProgram(_core._export(methods, module, dynamic, phase, outline_of))


def load_program(path: Path, *, device: _core.Device | str = "cpu") -> ExportedProgram:
    """Reads what `ExportedProgram.save` wrote, in either language and in any earlier release."""
    return ExportedProgram(_core._load_program(path, device))
