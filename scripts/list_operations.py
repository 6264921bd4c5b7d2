"""Prints docs/operations.md, from the public headers and the built Python package."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import gradfuse as gf

HEADERS = Path(__file__).parent.parent / "include" / "gradfuse" / "ops"
SECTIONS = {
    "Making tensors": ("factories", "random"),
    "Samples of distributions": ("sampling",),
    "Elementwise": ("elementwise", "arithmetic"),
    "Complex numbers": ("complex",),
    "Special functions": ("special",),
    "Activations": ("activations",),
    "Reductions and sorting": ("reductions", "sorting"),
    "Order statistics and searching": ("statistics", "searching"),
    "Shapes": ("shape", "assembly", "rearranging"),
    "Indices": ("indexing",),
    "Products": ("linear", "products"),
    "Solves": ("linalg",),
    "Decompositions": ("decompositions",),
    "Powers and norms of matrices": ("matrix_functions",),
    "Fourier transforms": ("fft", "signal"),
    "Convolutions, pools and resampling": ("windows", "images"),
    "Layers and losses": ("normalization", "attention", "losses"),
}
INTRODUCTION = """\
<!-- scripts/list_operations.py writes this file. -->

# Operations

Each means what it does in PyTorch 2.14, but for [these differences](pytorch.md). In C++, the braces
are an options struct, shown with its defaults: `gf::conv2d(x, w, b, {.stride = 2})`. A variable, a
number or a size can stand for a tensor, and sizes and axes take a number or a list. The headers in
`include/gradfuse/ops` have the types and the details. † marks what is also a method in Python.

| C++ | Python | |
| --- | --- | --- |
| `+ - * / %`, comparisons | the same, and `// ** @` | With a number on either side. |
| `& \\| ^ ~ << >>` | the same | The bitwise operations. |
| `x.to(dtype)` | `x.to(dtype)` | The values converted to a dtype. |
| `x[i]`, `x.index({i, Slice(a, b, step), none, ellipsis, indices})` \
| `x[i, a:b:step, None, ..., indices]` | NumPy's indexing. |"""


def split(parameters: str) -> list[str]:
    """At the commas that no bracket encloses."""
    parts, depth = [""], 0
    for character in parameters:
        depth += (character in "<[({") - (character in ">])}")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def without_type(declaration: str) -> str:
    declared, _, default = declaration.partition(" = ")
    return declared.split()[-1] + (f" = {default}" if default else "")


@cache
def code_of(header: str) -> str:
    return " ".join(re.sub(r"//.*", "", (HEADERS / f"{header}.h").read_text()).split())


def options_of(struct: str, header: str) -> str:
    """Two namespaces may use one name, so the header's own struct comes first."""
    code = " ".join(
        code_of(name) for name in (header, *(path.stem for path in HEADERS.glob("*.h")))
    )
    fields = re.findall(rf"struct {struct} {{(.*?); }};", code)[0].split(";")
    return "{" + ", ".join("." + without_type(field) for field in fields) + "}"


def cpp_signatures(header: str) -> Iterator[tuple[str, str]]:
    """Pairs of a name, with its namespace as in Python, and one of its signatures."""
    scope = ""
    pattern = r"namespace ([\w:]+) {|GRADFUSE_API [\w:<>]+ (\w+)\((.*?)\);"
    for opened, name, parameters in re.findall(pattern, code_of(header)):
        if opened:
            inner = opened.rpartition(":")[2]
            scope = f"{inner}." if inner in ("linalg", "fft", "special") else ""
            continue
        shown = []
        for parameter in split(parameters):
            if options := re.match(r"const (\w+Options)&", parameter):
                shown.append(options_of(options[1], header))
            elif "Location" not in parameter:
                shown.append(without_type(parameter))
        yield scope + name, f"{scope.replace('.', '::')}{name}({', '.join(shown)})"


def python_signatures(name: str, function: Any) -> Iterator[str]:
    for line in function.__doc__.partition("\n\n")[0].splitlines():
        parameters = split(line[line.index("(") + 1 : line.rindex(") ->")])
        shown = (re.sub(r": [^=]*(= |$)", lambda m: m[1].strip(), p) for p in parameters)
        yield f"{name}({', '.join(shown)})"


def in_python(name: str) -> Any:
    """The function, or else the method, or None."""
    module, _, own = name.rpartition(".")
    return getattr(getattr(gf, module) if module else gf, own, getattr(gf.Tensor, name, None))


def rows(header: str, listed: set[str]) -> Iterator[str]:
    """Leaves out the names that are `listed` already, and adds the others to those."""
    signatures: dict[str, list[str]] = {}
    for name, signature in cpp_signatures(header):
        if in_python(name) and name not in listed:
            signatures.setdefault(name, []).append(signature)
    listed.update(signatures)
    for name, in_cpp in signatures.items():
        function = in_python(name)
        both = (
            "<br>".join(f"`{one}`" for one in dict.fromkeys(some))
            for some in (in_cpp, python_signatures(name, function))
        )
        mark = " †" if callable(getattr(gf.Tensor, name, None)) else ""
        meaning = function.__doc__.splitlines()[-1].replace("*", "\\*")
        yield f"| {' | '.join(both)}{mark} | {meaning} |"


def page() -> str:
    lines, listed = [INTRODUCTION], {"manual_seed"}
    for title, headers in SECTIONS.items():
        lines += [f"\n## {title}\n", "| C++ | Python | |", "| --- | --- | --- |"]
        lines += [row for header in headers for row in rows(header, listed)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
