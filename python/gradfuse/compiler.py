"""Compiling functions to fused machine code, and controlling what is captured and what runs it."""

from ._backends import (
    get_backend_capabilities,
    get_default_backend,
    list_backends,
    list_mode_options,
    lookup_backend,
    register_backend,
    register_debug_backend,
    register_experimental_backend,
    set_default_backend,
    unregister_backend,
)
from ._compile import Compiled, compile
from ._core import _BackendCapabilities as BackendCapabilities
from ._core import _disable_capture as disable_capture
from ._core import _Explanation as Explanation
from ._core import _Graph as Graph
from ._core import _is_compiling as is_compiling
from ._core import _is_exporting as is_exporting
from ._core import _KernelReport as KernelReport
from ._core import _mark_dynamic as mark_dynamic
from ._core import _mark_static as mark_static
from ._core import _Node as Node
from ._core import _reset as reset
from ._errors import GraphCaptureError, InvalidBackend
from ._export import export, overload_method
from ._marks import (
    allow_in_graph,
    assume_constant_result,
    disable,
    disallow_in_graph,
    nonstrict_trace,
    substitute_in_graph,
    unused,
)
from ._nested import NestedCompileRegionOptions, compile_nested_output, nested_compile_region

__all__ = [
    "BackendCapabilities",
    "Compiled",
    "Explanation",
    "Graph",
    "GraphCaptureError",
    "InvalidBackend",
    "KernelReport",
    "NestedCompileRegionOptions",
    "Node",
    "allow_in_graph",
    "assume_constant_result",
    "compile",
    "compile_nested_output",
    "disable",
    "disable_capture",
    "disallow_in_graph",
    "export",
    "get_backend_capabilities",
    "get_default_backend",
    "is_compiling",
    "is_exporting",
    "list_backends",
    "list_mode_options",
    "lookup_backend",
    "mark_dynamic",
    "mark_static",
    "nested_compile_region",
    "nonstrict_trace",
    "overload_method",
    "register_backend",
    "register_debug_backend",
    "register_experimental_backend",
    "reset",
    "set_default_backend",
    "substitute_in_graph",
    "unregister_backend",
    "unused",
]
