"""PyTorch's symbolic sizes, as functions of the values of their symbols."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Symbols = Mapping[str, Any]

# By the names of SymPy's classes, and of those that PyTorch adds.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    **dict.fromkeys(["Pow", "PowByNatural"], lambda base, power: math.prod([base] * power)),
    **dict.fromkeys(["FloorDiv", "CleanDiv"], operator.floordiv),
    **dict.fromkeys(["Mod", "PythonMod"], operator.mod),
    "Max": max,
    "Min": min,
    **dict.fromkeys(["IntTrueDiv", "FloatTrueDiv"], operator.truediv),
    "FloatPow": operator.pow,
    "ToFloat": float,
    "TruncToInt": math.trunc,
    **dict.fromkeys(["FloorToInt", "floor"], math.floor),
    **dict.fromkeys(["CeilToInt", "ceiling"], math.ceil),
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
    "And": lambda *parts: all(parts),
    "Or": lambda *parts: any(parts),
    "Not": operator.not_,
}


class Size(NamedTuple):
    """A number, the name of a symbol, or the name of a function of other sizes."""

    head: Any
    parts: tuple["Size", ...] = ()

    @property
    def is_symbol(self) -> bool:
        return isinstance(self.head, str) and not self.parts

    def names(self) -> set[str]:
        """Those of its symbols."""
        return {self.head} if self.is_symbol else {name for p in self.parts for name in p.names()}

    def is_known(self, symbols: Symbols) -> bool:
        if self.parts:
            return self.head in _FUNCTIONS and all(part.is_known(symbols) for part in self.parts)
        return not self.is_symbol or self.head in symbols

    def solved(self, value: Any) -> dict[str, Any]:
        """The symbol that gives this value, if the size is a multiple of one plus a number."""
        if len(self.parts) != 2 or type(self.parts[0].head) is not int:
            return {self.head: value} if self.is_symbol else {}
        inverse = {"Add": operator.sub, "Mul": operator.floordiv}.get(self.head)
        return self.parts[1].solved(inverse(value, self.parts[0].head)) if inverse else {}

    def value(self, symbols: Symbols) -> Any:
        if self.parts:
            return _FUNCTIONS[self.head](*(part.value(symbols) for part in self.parts))
        return symbols[self.head] if self.is_symbol else self.head


def size_of(size: Any) -> Size:
    """From a number, a `torch.SymInt` or an expression of SymPy."""
    if isinstance(size, int | float):
        return Size(size)
    expression = size.node.expr if hasattr(size, "node") else size
    if expression.is_Symbol:
        return Size(expression.name)
    if expression.is_Boolean and not expression.args:
        return Size(bool(expression))
    if expression.is_Number:
        return Size(int(expression) if expression.is_Integer else float(expression))
    return Size(type(expression).__name__, tuple(map(size_of, expression.args)) or (Size(0),))


def values_of(sizes: tuple[Size, ...], symbols: Symbols) -> tuple[Any, ...]:
    return tuple(size.value(symbols) for size in sizes)
