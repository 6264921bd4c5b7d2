"""Derivatives of functions, with JAX's signatures."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import _core
from .._arguments import Call, differentiable
from .._errors import AutodiffError
from .._wrapper import wrap


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that returns `fun`'s scalar result and its gradient.

    The gradient is a tree shaped like the chosen argument, or a tuple of those. With `has_aux`,
    `fun` returns a pair of its result and anything else, and that pair is the value.
    """

    def both(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call = Call("grad", fun, args, kwargs, argnums, has_aux)
        value, found = _core._differentiate(call, call.inputs)
        return (value, *call.aux()) if has_aux else value, call.like_argnums(found)

    return wrap(fun, both, ("value_and_grad", argnums, has_aux))


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `value_and_grad`, but gives the gradient alone, or with `has_aux` (gradient, aux)."""

    def gradient(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        call = Call("grad", fun, args, kwargs, argnums, has_aux)
        found = call.like_argnums(_core._differentiate(call, call.inputs)[1])
        return (found, *call.aux()) if has_aux else found

    return wrap(fun, gradient, ("grad", argnums, has_aux))


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)` and its pullback, which turns a cotangent into a tuple of gradients."""
    call = Call("vjp", fun, primals, {}, range(len(primals)), has_aux)
    pullback = _core._Pullback(call, tuple(call.inputs.values()))
    return pullback.outputs(), lambda cotangent: pullback(differentiable(cotangent)), *call.aux()


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)` and its derivative in the direction of `tangents`."""
    for given in (primals, tangents):
        if not isinstance(given, tuple | list):
            raise AutodiffError(f"jvp: needs tuples of arguments, but got a {type(given).__name__}")
    call = Call("jvp", fun, primals, {}, range(len(primals)), has_aux)
    directions = tuple(map(differentiable, tangents))
    return *_core._jvp(call, tuple(call.inputs.values()), directions), *call.aux()


def _jacobian(
    name: str, fun: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool
) -> Callable[..., Any]:
    def jacobian(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        call = Call(name, fun, args, kwargs, argnums, has_aux)
        blocks = map(call.like_argnums, _core._jacobian(call, call.inputs, name == "jacfwd"))
        found = _core._graft(call.result, list(blocks))
        return (found, *call.aux()) if has_aux else found

    return wrap(fun, jacobian, (name, argnums, has_aux))


def jacrev(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the Jacobian by reverse mode, which suits few results.

    In place of each leaf of the result, it has a tree like the chosen arguments.
    """
    return _jacobian("jacrev", fun, argnums, has_aux)


def jacfwd(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `jacrev`, by forward mode, which suits few inputs."""
    return _jacobian("jacfwd", fun, argnums, has_aux)


def hessian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The Jacobian of the Jacobian."""
    return jacfwd(jacrev(fun, argnums, has_aux), argnums, has_aux)


def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    order: int,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raises an `AutodiffError` unless derivatives up to `order` agree with finite differences."""
    if not modes or not set(modes) <= {"fwd", "rev"}:
        raise AutodiffError(f'check_grads: the modes must be "fwd" or "rev", but got {modes}')
    inputs = tuple(map(differentiable, args))
    _core._check_grads(
        lambda x: f(*x), inputs, order, "fwd" in modes, "rev" in modes, atol, rtol, eps
    )
