import ast
import pathlib

import pytest

FILES = sorted(pathlib.Path(__file__).parents[1].rglob("test_*.py"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_each_file_of_tests_has_a_test(file):
    functions = [n.name for n in ast.parse(file.read_text()).body if isinstance(n, ast.FunctionDef)]
    assert any(name.startswith("test_") for name in functions)
