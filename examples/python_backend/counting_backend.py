"""A whole backend. Once this package is installed, `gf.compile(f, backend="counting")` finds it."""

from collections import Counter
from collections.abc import Callable

from gradfuse import Tensor
from gradfuse.compiler import Graph


def backend(
    graph: Graph, example_inputs: list[Tensor], options: dict[str, object]
) -> Callable[[list[Tensor]], list[Tensor]]:
    """Prints how often each primitive occurs, and runs the graph node by node."""
    counts = Counter(node.op for node in graph.nodes)
    print("a graph of", *(f" {count} {op}" for op, count in sorted(counts.items())))
    return graph.run
