import os
import subprocess
import sys

import pytest

PROGRAM = """
import gradfuse as gf
x = gf.arange(64.0).reshape(8, 8)
assert gf.compile(lambda x: (x @ x.T).sum())(x).item() == 510720
"""


@pytest.mark.parametrize("kept", [0.5, 0])
def test_cold_processes_share_a_damaged_cache(tmp_path, kept):
    def run_four_together():
        settings = os.environ | {"GRADFUSE_CACHE_DIR": str(tmp_path)}
        started = [
            subprocess.Popen([sys.executable, "-c", PROGRAM], env=settings) for _ in range(4)
        ]
        assert [process.wait() for process in started] == [0] * 4

    run_four_together()
    entries = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert entries
    for entry in entries:
        os.truncate(entry, int(entry.stat().st_size * kept))
    run_four_together()
