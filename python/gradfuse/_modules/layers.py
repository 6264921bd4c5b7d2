"""The layers that are one operation each."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from .. import _core
from .._core import DType, Tensor, Variable
from .._errors import Error
from .module import Module, in_mode_of, or_default

Value = Tensor | Variable
Sizes = int | Sequence[int]


def _fixed(sizes: Sizes | str) -> Any:
    return sizes if isinstance(sizes, int | str) else tuple(sizes)


def _weight_and_bias(variables: list[tuple[str, Variable]]) -> tuple[Any, Variable | None]:
    return dict(variables).get("weight"), dict(variables).get("bias")


class Linear(Module):
    """`x` times the transpose of `weight`, plus `bias`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        dtype: DType | None = None,
    ) -> None:
        self.weight, self.bias = _weight_and_bias(
            _core._new_linear(in_features, out_features, bias, or_default(dtype))
        )

    def forward(self, x: Value) -> Tensor:
        return _core.linear(x, self.weight, self.bias)


class Embedding(Module):
    """A row of `weight` for each index. That of `padding_idx` starts as zeros, and stays so."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: DType | None = None,
    ) -> None:
        [(_, self.weight)] = _core._new_embedding(
            num_embeddings, embedding_dim, padding_idx, or_default(dtype)
        )
        self.padding_idx = padding_idx

    def forward(self, index: Value) -> Tensor:
        return _core.embedding(index, self.weight, padding_idx=self.padding_idx)


class _Conv(Module):
    _rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        dtype: DType | None = None,
    ) -> None:
        made = _core._new_conv(
            self._rank, in_channels, out_channels, kernel_size, groups, bias, or_default(dtype)
        )
        self.weight, self.bias = _weight_and_bias(made)
        self.stride, self.padding, self.dilation = map(_fixed, (stride, padding, dilation))
        self.groups = groups

    def forward(self, x: Value) -> Tensor:
        convolve: Callable[..., Tensor] = getattr(_core, f"conv{self._rank}d")
        return convolve(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class Conv1d(_Conv):
    """`conv1d` with its own weight and bias."""

    _rank = 1


class Conv2d(_Conv):
    """`conv2d` with its own weight and bias."""

    _rank = 2


class Conv3d(_Conv):
    """`conv3d` with its own weight and bias."""

    _rank = 3


class LayerNorm(Module):
    """`layer_norm` with its own weight and bias."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DType | None = None,
    ) -> None:
        self.weight, self.bias = _weight_and_bias(
            _core._new_layer_norm(normalized_shape, elementwise_affine, bias, or_default(dtype))
        )
        self.normalized_shape, self.eps = _fixed(normalized_shape), eps

    def forward(self, x: Value) -> Tensor:
        return _core.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """`rms_norm` with its own weight."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: DType | None = None,
    ) -> None:
        self.weight, _ = _weight_and_bias(
            _core._new_layer_norm(normalized_shape, elementwise_affine, False, or_default(dtype))
        )
        self.normalized_shape, self.eps = _fixed(normalized_shape), eps

    def forward(self, x: Value) -> Tensor:
        return _core.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Module):
    """`group_norm` with its own weight and bias."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        dtype: DType | None = None,
    ) -> None:
        self.weight, self.bias = _weight_and_bias(
            _core._new_group_norm(num_groups, num_channels, affine, or_default(dtype))
        )
        self.num_groups, self.eps = num_groups, eps

    def forward(self, x: Value) -> Tensor:
        return _core.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class _BatchNorm(Module):
    _rank: ClassVar[int]
    _fields = ("weight", "bias", "running_mean", "running_var", "num_batches_tracked")
    weight: Variable | None
    bias: Variable | None
    running_mean: Variable | None
    running_var: Variable | None
    num_batches_tracked: Variable | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: DType | None = None,
    ) -> None:
        made = dict(
            _core._new_batch_norm(num_features, affine, track_running_stats, or_default(dtype))
        )
        vars(self).update({name: made.get(name) for name in self._fields})
        self.eps, self.momentum = float(eps), float(momentum)

    def forward(self, x: Value) -> Tensor:
        fields = [getattr(self, name) for name in self._fields]
        with in_mode_of(self):
            return _core._batch_norm_forward(self._rank, x, fields, self.eps, self.momentum)


class BatchNorm1d(_BatchNorm):
    """`batch_norm` of (batch, channels) or (batch, channels, steps), with its own statistics."""

    _rank = 1


class BatchNorm2d(_BatchNorm):
    """`batch_norm` of (batch, channels, height, width), with its own statistics."""

    _rank = 2


class BatchNorm3d(_BatchNorm):
    """`batch_norm` of (batch, channels, depth, height, width), with its own statistics."""

    _rank = 3


class Dropout(Module):
    """`dropout`, which acts only in `Phase.Train`."""

    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise Error(f"Dropout: the probability of dropout must be in [0, 1], but got {p}")
        self.p = p

    def forward(self, x: Value) -> Tensor:
        with in_mode_of(self):
            return _core.dropout(x, self.p)


class _ConvTranspose(Module):
    _rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        *,
        dtype: DType | None = None,
    ) -> None:
        made = _core._new_conv_transpose(
            self._rank, in_channels, out_channels, kernel_size, groups, bias, or_default(dtype)
        )
        self.weight, self.bias = _weight_and_bias(made)
        self.stride, self.padding, self.dilation = map(_fixed, (stride, padding, dilation))
        self.output_padding, self.groups = _fixed(output_padding), groups

    def forward(self, x: Value) -> Tensor:
        convolve: Callable[..., Tensor] = getattr(_core, f"conv_transpose{self._rank}d")
        settings = (self.stride, self.padding, self.output_padding, self.groups, self.dilation)
        return convolve(x, self.weight, self.bias, *settings)


class ConvTranspose1d(_ConvTranspose):
    """`conv_transpose1d` with its own weight and bias."""

    _rank = 1


class ConvTranspose2d(_ConvTranspose):
    """`conv_transpose2d` with its own weight and bias."""

    _rank = 2


class ConvTranspose3d(_ConvTranspose):
    """`conv_transpose3d` with its own weight and bias."""

    _rank = 3


class _InstanceNorm(Module):
    _rank: ClassVar[int]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        *,
        affine: bool = False,
        dtype: DType | None = None,
    ) -> None:
        made = _core._new_group_norm(1, num_features, affine, or_default(dtype))
        self.weight, self.bias = _weight_and_bias(made)
        self.eps = eps

    def forward(self, x: Value) -> Tensor:
        return _core._instance_norm_forward(self._rank, x, [self.weight, self.bias], self.eps)


class InstanceNorm1d(_InstanceNorm):
    """`instance_norm` of 1-d channels, with no running statistics."""

    _rank = 1


class InstanceNorm2d(_InstanceNorm):
    """`instance_norm` of 2-d channels, with no running statistics."""

    _rank = 2


class InstanceNorm3d(_InstanceNorm):
    """`instance_norm` of 3-d channels, with no running statistics."""

    _rank = 3


class PReLU(Module):
    """`prelu` with its own slopes."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, *, dtype: DType | None = None
    ) -> None:
        self.weight = Variable(_core.full(num_parameters, init, dtype=or_default(dtype)))

    def forward(self, x: Value) -> Tensor:
        return _core.prelu(x, self.weight)
