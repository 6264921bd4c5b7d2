"""The library's errors. Each is also the matching built-in exception."""

import builtins
from collections.abc import Sequence


class Error(Exception):
    """The base of every error that the library raises."""


class ShapeError(Error, ValueError):
    """Sizes or tree structures do not fit together."""


class DTypeError(Error, TypeError):
    """An element type is not allowed, or a number does not fit in one."""


class IndexError(Error, builtins.IndexError):
    """An index, a label or an axis is out of range."""


class LinAlgError(Error, RuntimeError):
    """A matrix cannot be factorised."""


class ConvergenceError(Error, RuntimeError):
    """A solver has not converged. The message says how far it got."""


class AutodiffError(Error, RuntimeError):
    """A gradient cannot be computed as asked."""


class HandleError(Error, ValueError):
    """A handle is not one of this session's, as it is now.

    `kind` is "no_owner", "foreign", "stale" or "out_of_range".
    """

    def __init__(self, message: str, kind: str = "") -> None:
        super().__init__(message)
        self.kind = kind


class FormatError(Error, ValueError):
    """A file is missing, cut short or not in the expected format."""


class GraphCaptureError(Error, RuntimeError):
    """A function cannot be captured as one graph, or a tracer was used outside its capture."""


class InvalidBackend(Error, ValueError):
    """No backend has `name`, or the one that has cannot be used so. `suggestions` are near it."""

    def __init__(self, message: str, name: str = "", suggestions: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.name = name
        self.suggestions = list(suggestions)
