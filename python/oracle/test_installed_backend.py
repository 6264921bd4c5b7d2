"""This is beside the oracle because it installs a package, as only that suite may."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = """
import sys
import pytest
from gradfuse import compiler
from test_training import train_fashion_mnist

assert compiler.list_backends() == ["counting", "native"]
with pytest.raises(compiler.InvalidBackend, match='Did you mean "counting"'):
    compiler.lookup_backend("countin")
assert "counting_backend" not in sys.modules
assert train_fashion_mnist("counting")[0] > 0.84
assert compiler.list_backends() == ["counting", "native"]
"""


def test_the_example_backend_is_found_by_its_entry_point_and_trains(tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path]
    subprocess.run([*install, ROOT / "examples" / "python_backend"], check=True)
    settings = os.environ | {"PYTHONPATH": f"{tmp_path}:{ROOT / 'python' / 'tests'}"}
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=settings, text=True
    )
    assert " contract " in printed
