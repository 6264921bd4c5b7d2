"""Special functions of real numbers."""

from ._core import _erfcx as erfcx
from ._core import _i0e as i0e
from ._core import _i1e as i1e
from ._core import _log_ndtr as log_ndtr
from ._core import _ndtr as ndtr
from ._core import _ndtri as ndtri
from ._core import _xlog1py as xlog1py
from ._core import digamma as digamma
from ._core import erf as erf
from ._core import erfc as erfc
from ._core import erfinv as erfinv
from ._core import igamma as gammainc
from ._core import igammac as gammaincc
from ._core import lgamma as gammaln
from ._core import logit as logit
from ._core import polygamma as polygamma
from ._core import sigmoid as expit
from ._core import sinc as sinc
from ._core import xlogy as xlogy

__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "expit",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0e",
    "i1e",
    "log_ndtr",
    "logit",
    "ndtr",
    "ndtri",
    "polygamma",
    "sinc",
    "xlog1py",
    "xlogy",
]
