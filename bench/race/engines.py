"""The contestants, behind PyTorch's names for operations and JAX's for transforms.

Each imports its library only when it is made, so that a process holds just one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from trees import each, leaves

Function = Callable[..., Any]
# NumPy has no `bfloat16`, so an array of this dtype stands for one.
BFLOAT16 = np.float16


class Engine:
    """Looks for a name that it does not define in each of its modules in turn."""

    def __init__(self, device: str, *modules: Any) -> None:
        self.device, self._modules = device, modules

    def __getattr__(self, name: str) -> Any:
        for module in self._modules:
            if hasattr(module, name):
                # Later uses must not pay for the search.
                setattr(self, name, getattr(module, name))
                return getattr(module, name)
        raise AttributeError(name)

    def numpy(self, tensor: Any) -> Any:
        return tensor.cpu().numpy()

    def load(self, array: Any) -> Any:
        tensor = self.place(array)
        return self.cast(tensor, self.bfloat16) if array.dtype == BFLOAT16 else tensor

    def place(self, array: Any) -> Any:
        return self.tensor(array, device=self.device)

    def cast(self, tensor: Any, dtype: Any) -> Any:
        return tensor.to(dtype)

    def wait(self, results: Any) -> Any:
        return results

    def full_attention(self, q: Any, k: Any, v: Any) -> Any:
        return self.scaled_dot_product_attention(q, k, v, enable_gqa=True)

    def attention(self, q: Any, k: Any, v: Any) -> Any:
        return self.scaled_dot_product_attention(q, k, v, is_causal=True)

    def solve_lower(self, triangle: Any, sides: Any) -> Any:
        return self.linalg.solve_triangular(triangle, sides, upper=False)

    def lstm(self, steps: Any, start: Any, weight: Any, bias: Any) -> Any:
        """The last hidden state. The weight's rows are for the input, and then for the state."""
        units = start.shape[1]

        def cell(state: Any, x: Any) -> Any:
            hidden, memory = state
            gates = self.concat([x, hidden], 1) @ weight + bias
            enter, keep, new, show = (gates[:, i * units : (i + 1) * units] for i in range(4))
            memory = self.sigmoid(keep) * memory + self.sigmoid(enter) * self.tanh(new)
            return (self.sigmoid(show) * self.tanh(memory), memory), None

        return self.scan(cell, (start, start), steps)[0][0]

    def training(self, loss: Function, weights: Any, *batch: Any) -> tuple[Function, Any]:
        """A step of Adam, and its arguments."""

        def step(weights: Any, means: Any, squares: Any, *batch: Any) -> Any:
            value, slopes = self.value_and_grad(loss)(weights, *batch)
            means = each(lambda mean, g: 0.9 * mean + 0.1 * g, means, slopes)
            squares = each(lambda square, g: 0.999 * square + 0.001 * g * g, squares, slopes)
            moved = each(
                lambda w, m, s: w - 1e-3 * m / (self.sqrt(s) + 1e-8), weights, means, squares
            )
            return value, moved, means, squares

        squares = each(lambda w: np.full_like(w, 1e-4), weights)
        return step, (weights, each(np.zeros_like, weights), squares, *batch)


class Gradfuse(Engine):
    def __init__(self, device: str = "cpu") -> None:
        import gradfuse

        super().__init__(device, gradfuse)

    def prepare(self, function: Function) -> Any:
        return self.compile(function, fullgraph=True)

    def wait(self, results: Any) -> Any:
        if self.device != "cpu":
            self.synchronize(self.device)
        return results

    def odeint(self, slope: Function, start: Any, times: Any, tolerance: float) -> Any:
        return self.solvers.odeint(slope, start, times, rtol=tolerance, atol=tolerance)


class TorchEager(Engine):
    def __init__(self, device: str = "cpu") -> None:
        import torch

        self.torch = torch
        super().__init__(device, torch.func, torch, torch.nn.functional)
        # `torch` has other functions of these names.
        self.embedding = torch.nn.functional.embedding
        self.layer_norm = torch.nn.functional.layer_norm

    def prepare(self, function: Function) -> Any:
        return function

    def numpy(self, tensor: Any) -> Any:
        return tensor.detach().cpu().numpy()

    def wait(self, results: Any) -> Any:
        if self.device != "cpu":
            self.torch.cuda.synchronize()
        return results

    def odeint(self, slope: Function, start: Any, times: Any, tolerance: float) -> Any:
        raise NotImplementedError("PyTorch has no solver for ODEs")

    def value_and_grad(self, function: Function) -> Function:
        return lambda *arguments: self.grad_and_value(function)(*arguments)[::-1]

    def scan(self, body: Function, carry: Any, steps: Any, length: int = 0) -> Any:
        for x in [None] * length if steps is None else steps:
            carry, _ = body(carry, x)
        return carry, None


class TorchCompile(TorchEager):
    def prepare(self, function: Function) -> Any:
        return self.compile(function, fullgraph=True)

    def scan(self, body: Function, carry: Any, steps: Any, length: int = 0) -> Any:
        raise NotImplementedError("torch.compile would unroll the loop")


class TorchTuned(TorchEager):
    """Eager PyTorch at its best: `backward`, fused Adam, channels last, and its own LSTM."""

    def conv2d(self, image: Any, weight: Any, bias: Any, **options: int) -> Any:
        last = self.torch.channels_last
        return self.torch.conv2d(
            image.to(memory_format=last), weight.to(memory_format=last), bias, **options
        )

    def lstm(self, steps: Any, start: Any, weight: Any, bias: Any) -> Any:
        parts = [part.T.contiguous() for part in weight.split([steps.shape[2], start.shape[1]])]
        parameters = [*parts, bias, self.zeros_like(bias)]
        state = (start[None], start[None])
        return self.torch.lstm(steps, state, parameters, True, 1, 0.0, True, False, False)[0][-1]

    def training(self, loss: Function, weights: Any, *batch: Any) -> tuple[Function, Any]:
        held = each(lambda w: self.tensor(w, requires_grad=True), weights)
        adam = self.optim.Adam(leaves(held), fused=True)

        def step(*batch: Any) -> Any:
            adam.zero_grad()
            value = loss(held, *batch)
            value.backward()
            adam.step()
            return value

        return step, batch


class Jax(Engine):
    def __init__(self, device: str = "cpu") -> None:
        import jax

        jax.config.update("jax_platforms", device)
        # On a GPU it would otherwise round the factors of a `float32` product to 11 bits.
        jax.config.update("jax_default_matmul_precision", None if device == "cpu" else "highest")
        jax.config.update("jax_enable_x64", True)
        super().__init__(device, jax.numpy, jax.nn, jax.lax, jax)
        self.tensor = jax.numpy.asarray
        self.prepare, self.concat = jax.jit, jax.numpy.concatenate
        self.transpose, self.topk = jax.numpy.swapaxes, jax.lax.top_k
        self.cast, self.linear = jax.numpy.astype, lambda x, weight: x @ weight.T  # type: ignore[method-assign]
        self.gelu = lambda x: jax.nn.gelu(x, approximate=False)

    def numpy(self, tensor: Any) -> Any:
        return np.asarray(tensor)

    def place(self, array: Any) -> Any:
        return self.tensor(array)

    def odeint(self, slope: Function, start: Any, times: Any, tolerance: float) -> Any:
        from jax.experimental.ode import odeint

        return odeint(lambda y, t: slope(t, y), start, times, rtol=tolerance, atol=tolerance)

    def wait(self, results: Any) -> Any:
        return self.block_until_ready(results)

    def embedding(self, indices: Any, table: Any) -> Any:
        return table[indices]

    def index_put(self, x: Any, indices: Any, values: Any) -> Any:
        return x.at[indices].set(values)

    def solve_lower(self, triangle: Any, sides: Any) -> Any:
        return self.scipy.linalg.solve_triangular(triangle, sides, lower=True)

    def conv2d(
        self, image: Any, weight: Any, bias: Any, stride: int = 1, padding: int = 0, groups: int = 1
    ) -> Any:
        borders = [(padding, padding)] * 2
        return (
            self.conv_general_dilated(
                image, weight, (stride, stride), borders, feature_group_count=groups
            )
            + bias[:, None, None]
        )

    def max_pool2d(self, image: Any, size: int) -> Any:
        """XLA runs this faster than `reduce_window`."""
        *outer, height, width = image.shape
        return image.reshape(*outer, height // size, size, width // size, size).max((-3, -1))

    def layer_norm(self, x: Any, _shape: Any, weight: Any, bias: Any) -> Any:
        x = x - x.mean(-1, keepdims=True)
        return x * self.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weight + bias

    def attention(self, q: Any, k: Any, v: Any) -> Any:
        scores = q @ self.swapaxes(k, -1, -2) * q.shape[-1] ** -0.5
        return self.softmax(self.where(np.tri(q.shape[-2], dtype=bool), scores, -np.inf)) @ v

    def full_attention(self, q: Any, k: Any, v: Any) -> Any:
        """The heads of a group count as more queries."""
        scores = q.reshape(*k.shape[:2], -1, k.shape[3]) @ self.swapaxes(k, -1, -2)
        return (self.softmax(scores * k.shape[3] ** -0.5) @ v).reshape(q.shape)

    def cross_entropy(self, logits: Any, labels: Any) -> Any:
        return -self.take_along_axis(self.log_softmax(logits), labels[:, None], 1).mean()


ENGINES: dict[str, Callable[[str], Engine]] = {
    "torch-eager": TorchEager,
    "torch-tuned": TorchTuned,
    "torch-compile": TorchCompile,
    "jax-jit": Jax,
    "gradfuse": Gradfuse,
}
