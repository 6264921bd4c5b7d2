"""grad and compile for the CPU: tensor code becomes fused, vectorised, threaded machine code."""

from . import compiler, io, linalg, nn, optim, tree  # noqa: F401
from ._core import *  # noqa: F403
from ._errors import AutodiffError as AutodiffError
from ._errors import DTypeError as DTypeError
from ._errors import Error as Error
from ._errors import FormatError as FormatError
from ._errors import IndexError as IndexError
from ._errors import LinAlgError as LinAlgError
from ._errors import ShapeError as ShapeError
from ._transforms import grad as grad
from ._transforms import value_and_grad as value_and_grad
from .compiler import compile as compile
