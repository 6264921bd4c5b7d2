"""Backward operators that need less from the forward pass than ATen's.

gradfuse's gradients of attention and of max pooling start from the inputs. With ATen's operators in
their place, the forward pass would also compute and keep a logsumexp, and the maxima's indices.
Each is defined in PyTorch too, for a graph that has to run there.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

_aten = torch.ops.aten
_library = torch.library.Library("gradfuse", "FRAGMENT")


def _define(name: str, signature: str, function: Callable[..., Any]) -> Any:
    _library.define(name + signature)
    _library.impl(name, function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"gradfuse::{name}", function, lib=_library)
    return getattr(torch.ops.gradfuse, name).default


def _attention_backward(cotangent: Any, q: Any, k: Any, v: Any, *settings: Any) -> Any:
    *given, mask, scale = settings
    options = {"attn_mask": mask, "scale": scale}
    kept = _aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, *given, **options)
    backward = _aten._scaled_dot_product_flash_attention_for_cpu_backward
    return backward(cotangent, q, k, v, *kept, *given, **options)


def _max_pool_backward(rank: int, cotangent: Any, *arguments: Any) -> Any:
    _, indices = getattr(_aten, f"max_pool{rank}d_with_indices")(*arguments)
    return getattr(_aten, f"max_pool{rank}d_with_indices_backward")(cotangent, *arguments, indices)


@functools.cache
def leaner_backward_operators() -> dict[Any, Callable[..., Any]]:
    """Decompositions that put them in the place of ATen's."""
    attention = _define(
        "attention_backward",
        "(Tensor cotangent, Tensor q, Tensor k, Tensor v, float dropout_p, bool is_causal, "
        "Tensor? mask, float? scale) -> (Tensor, Tensor, Tensor)",
        _attention_backward,
    )
    replaced: dict[Any, Callable[..., Any]] = {
        _aten._scaled_dot_product_flash_attention_for_cpu_backward.default: (
            lambda *args, attn_mask=None, scale=None: attention(
                *args[:4], *args[6:], attn_mask, scale
            )
        )
    }
    for rank in (2, 3):
        pool = _define(
            f"max_pool{rank}d_backward",
            "(Tensor cotangent, Tensor x, int[] kernel, int[] stride, int[] padding, "
            "int[] dilation, bool ceil_mode) -> Tensor",
            functools.partial(_max_pool_backward, rank),
        )
        original = getattr(_aten, f"max_pool{rank}d_with_indices_backward").default
        replaced[original] = functools.partial(lambda own, *args: own(*args[:-1]), pool)
    return replaced
