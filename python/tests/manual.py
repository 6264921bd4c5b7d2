"""Finds the manual's code blocks. As a script, it writes those in C++ as a file of tests.

A page's blocks run in order, and each sees the names of those before it. What a block takes for
granted stands in a comment before it: `<!-- given cpp`, a new line, the code, and `-->`.
"""

import re
import sys
from pathlib import Path

PAGES = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
BLOCK = re.compile(r"^(?:```|<!-- given )(\w*)\n(.*?)^(?:```|-->)$", re.MULTILINE | re.DOTALL)
STRUCT = re.compile(r"^struct .*?^};\n", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    """Each block's first line number, and its code."""
    text = page.read_text()
    found = (block for block in BLOCK.finditer(text) if block[1] == language)
    return [(text.count("\n", 0, block.start(2)) + 1, block[2]) for block in found]


def run_python_blocks(page, names):
    for line, code in blocks(page, "python"):
        exec(compile("\n" * (line - 1) + code, page, "exec"), names)


def as_test(page):
    name = page.stem.replace("-", "_")
    structs, body = "", ""
    for line, code in blocks(page, "cpp"):
        structs += "".join(STRUCT.findall(code))
        statements = STRUCT.sub(lambda struct: "\n" * struct[0].count("\n"), code)
        body += f'{{\n#line {line} "{page}"\n{statements}'
    closing = "}" * len(blocks(page, "cpp"))
    return f"namespace {name}_page {{\n{structs}TEST_F(Manual, {name}) {{\n{body}{closing}}}\n}}\n"


HEAD = """#include <gradfuse/training/dist.h>

#include <iostream>

#include "onnx/writer.h"
#include "support/support.h"

struct Manual : testing::Test {
  Manual() { std::filesystem::current_path(folder.path()); }
  ~Manual() override { std::filesystem::current_path(folder.path().parent_path()); }
  TemporaryFolder folder;
};
"""

if __name__ == "__main__":
    Path(sys.argv[1]).write_text(HEAD + "".join(as_test(p) for p in PAGES if blocks(p, "cpp")))
