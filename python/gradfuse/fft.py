"""Discrete Fourier transforms of any length."""

from ._core import _fft as fft
from ._core import _fft2 as fft2
from ._core import _fftfreq as fftfreq
from ._core import _fftn as fftn
from ._core import _fftshift as fftshift
from ._core import _hfft as hfft
from ._core import _hfft2 as hfft2
from ._core import _hfftn as hfftn
from ._core import _ifft as ifft
from ._core import _ifft2 as ifft2
from ._core import _ifftn as ifftn
from ._core import _ifftshift as ifftshift
from ._core import _ihfft as ihfft
from ._core import _ihfft2 as ihfft2
from ._core import _ihfftn as ihfftn
from ._core import _irfft as irfft
from ._core import _irfft2 as irfft2
from ._core import _irfftn as irfftn
from ._core import _rfft as rfft
from ._core import _rfft2 as rfft2
from ._core import _rfftfreq as rfftfreq
from ._core import _rfftn as rfftn

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]
