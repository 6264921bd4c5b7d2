"""Layers for sequences: (steps, batch, features), (batch, steps, features) or (steps, features)."""

from collections.abc import Sequence
from typing import ClassVar

from .. import _core
from .._core import DType, Tensor
from .._errors import ShapeError
from .layers import Linear, Value
from .module import Module, in_mode_of, or_default


class MultiheadAttention(Module):
    """Attention with its projections. A mask is true where a key is left out, or is added."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = False,
        dtype: DType | None = None,
    ) -> None:
        made = dict(_core._new_attention(embed_dim, num_heads, dropout, bias, or_default(dtype)))
        self.in_proj_weight, self.in_proj_bias = made["in_proj_weight"], made.get("in_proj_bias")
        self.out_proj = Linear.__new__(Linear)
        self.out_proj.weight, self.out_proj.bias = (
            made["out_proj.weight"],
            made.get("out_proj.bias"),
        )
        self.num_heads, self.dropout, self.batch_first = num_heads, dropout, batch_first

    def forward(
        self,
        query: Value,
        key: Value,
        value: Value,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = False,
        attn_mask: Tensor | None = None,
        *,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and if asked the weights: their mean over the heads, before dropout."""
        fields = (self.in_proj_weight, self.in_proj_bias, self.out_proj.weight, self.out_proj.bias)
        settings = (self.num_heads, self.dropout, self.batch_first)
        masks = [key_padding_mask, attn_mask]
        with in_mode_of(self):
            return _core._attention_forward(
                fields, *settings, query, key, value, masks, is_causal, need_weights
            )


class _Recurrent(Module):
    _is_lstm: ClassVar[bool]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DType | None = None,
    ) -> None:
        sizes = (input_size, hidden_size, num_layers)
        vars(self).update(
            _core._new_recurrent(
                self._is_lstm, *sizes, bias, dropout, bidirectional, or_default(dtype)
            )
        )
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional

    def _run(self, x: Value, states: Sequence[Value]) -> list[Tensor]:
        directions = ("", "_reverse") if self.bidirectional else ("",)
        own = vars(self)
        weights = [
            (
                own[f"weight_ih{end}"],
                own[f"weight_hh{end}"],
                own.get(f"bias_ih{end}"),
                own.get(f"bias_hh{end}"),
            )
            for end in (f"_l{layer}{way}" for layer in range(self.num_layers) for way in directions)
        ]
        settings = (self.batch_first, self.dropout, self.bidirectional)
        with in_mode_of(self):
            return _core._recurrent_forward(self._is_lstm, weights, *settings, x, states)


class LSTM(_Recurrent):
    """A state has the shape (layers * directions, batch, hidden_size), and starts as zeros."""

    _is_lstm = True

    def forward(
        self, x: Value, hx: tuple[Value, Value] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """The last layer's output for each step, and the final hidden and cell states."""
        if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise ShapeError("LSTM: the state must be a pair of the hidden and the cell state")
        output, hidden, cell = self._run(x, hx or ())
        return output, (hidden, cell)


class GRU(_Recurrent):
    """The state has the shape (layers * directions, batch, hidden_size), and starts as zeros."""

    _is_lstm = False

    def forward(self, x: Value, hx: Value | None = None) -> tuple[Tensor, Tensor]:
        """The last layer's output for each step, and the final state."""
        output, hidden = self._run(x, () if hx is None else (hx,))
        return output, hidden
