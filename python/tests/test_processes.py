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


def run(program, cache, **settings):
    settings = os.environ | {"GRADFUSE_CACHE_DIR": str(cache)} | settings
    command = [sys.executable, "-c", "import gradfuse as gf\n" + program]
    done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=120)
    return done.stdout + done.stderr


STEP = """
f = gf.compile(gf.grad(lambda w, x: gf.softmax(gf.tanh(x @ w), 1)[:, 0].sum()), mode="{}")
for rows in (400, 500):
    f(gf.ones(256, 64), gf.ones(rows, 256))
print("compiled", f.stats().kernels_compiled)
"""


@pytest.mark.parametrize("mode", ["default", "max-autotune"])
def test_a_second_process_compiles_and_times_nothing(tmp_path, mode):
    first, second = (run(STEP.format(mode), tmp_path, GRADFUSE_LOG="kernels,llvm") for _ in "ab")
    assert ("define void" in first, "autotune:" in first) == (True, mode != "default")
    assert ("compiled 0" in second, "define void" in second, "autotune:" in second) == (
        True,
        False,
        False,
    )


def test_recompiles_are_logged(tmp_path):
    log = run(STEP.format("default"), tmp_path, GRADFUSE_LOG="recompiles")
    assert "again, because argument 1 is float32[500, 256], and was float32[400, 256]" in log


@pytest.mark.parametrize(("mode", "workers"), [("default", 2), ("reduce-overhead", 0)])
def test_reduce_overhead_runs_on_one_thread(tmp_path, mode, workers):
    program = f"""
import os, numpy
x = gf.tensor(numpy.ones((512, 512)))
gf.set_num_threads(3)
before = len(os.listdir("/proc/self/task"))
gf.compile(gf.exp, mode="{mode}")(x)
print("started", len(os.listdir("/proc/self/task")) - before)
"""
    assert f"started {workers}" in run(program, tmp_path)


def test_a_daemon_thread_inside_the_library_lets_the_interpreter_exit(tmp_path):
    program = """
import threading, time
x = gf.ones(1000) + 1
def work():
    while True:
        x + 1
threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
print("done")
"""
    assert run(program, tmp_path) == "done\n"


def test_a_thread_that_openmp_has_pinned_keeps_the_cores_of_the_process(tmp_path, monkeypatch):
    monkeypatch.delenv("GRADFUSE_NUM_THREADS", raising=False)
    program = """
import ctypes, os
ctypes.CDLL("libgomp.so.1")
gf.exp(gf.arange(1e6))
others = [int(thread) for thread in os.listdir("/proc/self/task") if int(thread) != os.getpid()]
print(gf.get_num_threads(), sorted({core for own in others for core in os.sched_getaffinity(own)}))
"""
    settings = {"OPENBLAS_NUM_THREADS": "1"}
    free = run(program, tmp_path, OMP_PROC_BIND="false", **settings)
    assert run(program, tmp_path, OMP_PROC_BIND="true", **settings) == free
