"""The layers and losses that have no weights. Each takes the settings of its function."""

from typing import Any, ClassVar

from .. import _core
from .._core import Tensor
from .layers import Value
from .module import Module, in_mode_of


class _Applied(Module):
    """Its attributes are the keywords of its function."""

    _function: ClassVar[str]
    _positional: ClassVar[list[str]]

    def __init_subclass__(cls, function: str | None = None, positional: str = "") -> None:
        if function is not None:
            cls._function, cls._positional = function, positional.split()

    def __init__(self, *args: Any, inplace: bool = False, **settings: Any) -> None:
        """`inplace` only lets PyTorch save memory, so either value gives the same result."""
        if len(args) > len(self._positional):
            most = len(self._positional)
            raise TypeError(
                f"{type(self).__name__} takes {most} settings by position, but got {len(args)}"
            )
        vars(self).update(**dict(zip(self._positional, args, strict=False)), **settings)

    def forward(self, *inputs: Any) -> Any:
        settings = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        with in_mode_of(self):
            return getattr(_core, self._function)(*inputs, **settings)


class Identity(Module):
    """Gives its input."""

    def forward(self, x: Any) -> Any:
        return x


class Flatten(Module):
    """`flatten`, by default of all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Value) -> Tensor:
        return _core.flatten(x, self.start_dim, self.end_dim)


class ReLU(_Applied, function="relu"):
    """`relu` as a module."""


class ReLU6(_Applied, function="relu6"):
    """`relu6` as a module."""


class SELU(_Applied, function="selu"):
    """`selu` as a module."""


class SiLU(_Applied, function="silu"):
    """`silu` as a module."""


class Mish(_Applied, function="mish"):
    """`mish` as a module."""


class Sigmoid(_Applied, function="sigmoid"):
    """`sigmoid` as a module."""


class LogSigmoid(_Applied, function="logsigmoid"):
    """`logsigmoid` as a module."""


class Tanh(_Applied, function="tanh"):
    """`tanh` as a module."""


class Softsign(_Applied, function="softsign"):
    """`softsign` as a module."""


class Hardsigmoid(_Applied, function="hardsigmoid"):
    """`hardsigmoid` as a module."""


class Hardswish(_Applied, function="hardswish"):
    """`hardswish` as a module."""


class LeakyReLU(_Applied, function="leaky_relu", positional="negative_slope"):
    """`leaky_relu` as a module."""


class ELU(_Applied, function="elu", positional="alpha"):
    """`elu` as a module."""


class CELU(_Applied, function="celu", positional="alpha"):
    """`celu` as a module."""


class GELU(_Applied, function="gelu", positional="approximate"):
    """`gelu` as a module."""


class GLU(_Applied, function="glu", positional="dim"):
    """`glu` as a module."""


class Softplus(_Applied, function="softplus", positional="beta threshold"):
    """`softplus` as a module."""


class Hardtanh(_Applied, function="hardtanh", positional="min_val max_val"):
    """`hardtanh` as a module."""


class Softmax(_Applied, function="softmax", positional="dim"):
    """`softmax` as a module."""


class LogSoftmax(_Applied, function="log_softmax", positional="dim"):
    """`log_softmax` as a module."""


class Dropout2d(_Applied, function="dropout2d", positional="p"):
    """`dropout2d` as a module."""


class Unflatten(_Applied, function="unflatten", positional="dim sizes"):
    """`unflatten` as a module."""


class Upsample(_Applied, function="interpolate", positional="size scale_factor mode align_corners"):
    """`interpolate` as a module."""


class PixelShuffle(_Applied, function="pixel_shuffle", positional="upscale_factor"):
    """`pixel_shuffle` as a module."""


class PixelUnshuffle(_Applied, function="pixel_unshuffle", positional="downscale_factor"):
    """`pixel_unshuffle` as a module."""


class MaxPool1d(_Applied, function="max_pool1d", positional="kernel_size stride padding dilation"):
    """`max_pool1d` as a module."""


class AvgPool1d(
    _Applied,
    function="avg_pool1d",
    positional="kernel_size stride padding ceil_mode count_include_pad",
):
    """`avg_pool1d` as a module."""


class AdaptiveAvgPool1d(_Applied, function="adaptive_avg_pool1d", positional="output_size"):
    """`adaptive_avg_pool1d` as a module."""


class AdaptiveMaxPool1d(
    _Applied, function="adaptive_max_pool1d", positional="output_size return_indices"
):
    """`adaptive_max_pool1d` as a module."""


class MaxPool2d(_Applied, function="max_pool2d", positional="kernel_size stride padding dilation"):
    """`max_pool2d` as a module."""


class AvgPool2d(
    _Applied,
    function="avg_pool2d",
    positional="kernel_size stride padding ceil_mode count_include_pad",
):
    """`avg_pool2d` as a module."""


class AdaptiveAvgPool2d(_Applied, function="adaptive_avg_pool2d", positional="output_size"):
    """`adaptive_avg_pool2d` as a module."""


class AdaptiveMaxPool2d(
    _Applied, function="adaptive_max_pool2d", positional="output_size return_indices"
):
    """`adaptive_max_pool2d` as a module."""


class MaxPool3d(_Applied, function="max_pool3d", positional="kernel_size stride padding dilation"):
    """`max_pool3d` as a module."""


class AvgPool3d(
    _Applied,
    function="avg_pool3d",
    positional="kernel_size stride padding ceil_mode count_include_pad",
):
    """`avg_pool3d` as a module."""


class AdaptiveAvgPool3d(_Applied, function="adaptive_avg_pool3d", positional="output_size"):
    """`adaptive_avg_pool3d` as a module."""


class AdaptiveMaxPool3d(
    _Applied, function="adaptive_max_pool3d", positional="output_size return_indices"
):
    """`adaptive_max_pool3d` as a module."""


class L1Loss(_Applied, function="l1_loss"):
    """`l1_loss` as a module."""


class MSELoss(_Applied, function="mse_loss"):
    """`mse_loss` as a module."""


class SmoothL1Loss(_Applied, function="smooth_l1_loss"):
    """`smooth_l1_loss` as a module."""


class HuberLoss(_Applied, function="huber_loss", positional="reduction delta"):
    """`huber_loss` as a module."""


class BCELoss(_Applied, function="binary_cross_entropy", positional="weight"):
    """`binary_cross_entropy` as a module."""


class BCEWithLogitsLoss(_Applied, function="binary_cross_entropy_with_logits", positional="weight"):
    """`binary_cross_entropy_with_logits` as a module."""


class CrossEntropyLoss(_Applied, function="cross_entropy", positional="weight"):
    """`cross_entropy` as a module."""


class NLLLoss(_Applied, function="nll_loss", positional="weight"):
    """`nll_loss` as a module."""


class KLDivLoss(_Applied, function="kl_div"):
    """`kl_div` as a module."""


class GaussianNLLLoss(_Applied, function="gaussian_nll_loss"):
    """`gaussian_nll_loss` as a module."""


class PoissonNLLLoss(_Applied, function="poisson_nll_loss", positional="log_input full"):
    """`poisson_nll_loss` as a module."""


class CTCLoss(_Applied, function="ctc_loss", positional="blank reduction zero_infinity"):
    """`ctc_loss` as a module."""
