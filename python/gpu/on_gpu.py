import ctypes
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradfuse as gf

DRIVER = ctypes.CDLL("libcuda.so.1")
IS_EMULATED = hasattr(DRIVER, "emulated_launches")
emulated = pytest.mark.skipif(not IS_EMULATED, reason="it needs the emulated driver")
with_toolkit = pytest.mark.skipif(not shutil.which("nvcc"), reason="it needs NVIDIA's toolkit")
# CI takes one in this many of the long lists. GPU_TESTS=all takes every one.
STRIDE = 1 if os.environ.get("GPU_TESTS") == "all" else 5


def values(x):
    x = x.cpu()
    return x.numpy() if x.dtype != gf.bfloat16 else x.to(gf.float32).numpy()


def assert_same(found, wanted, tolerance=0):
    pairs = zip(gf.tree.flatten(found)[0], gf.tree.flatten(wanted)[0], strict=True)
    for ours, theirs in pairs:
        assert (ours.device, ours.dtype, ours.shape) == (gf.cuda(), theirs.dtype, theirs.shape)
        if tolerance:
            scale = np.abs(np.nan_to_num(values(theirs), posinf=0, neginf=0)).max(initial=0)
            np.testing.assert_allclose(values(ours), values(theirs), tolerance, tolerance * scale)
        else:
            np.testing.assert_array_equal(values(ours), values(theirs))


def assert_follows_the_cpu(function, *arguments, tolerance=2e-6):
    """Eagerly, compiled and with symbolic sizes. Returns the launches of a compiled call."""
    wanted, moved = function(*arguments), gf.nn.to(arguments, gf.cuda())
    compiled = gf.compile(function, fullgraph=True)
    for way in (function, gf.compile(function, dynamic=True, fullgraph=True), compiled):
        assert_same(way(*moved), wanted, tolerance)
    return sum(kernel.launches for kernel in compiled.explain(*moved).kernels)


def output_of(code, **environment):
    """What Python prints for `code` in a process of its own, and last any error of gradfuse's."""
    script = f"""
import gradfuse as gf
try:
    exec({code!r})
except gf.Error as error:
    print(error)
"""
    command = [sys.executable, "-W", "ignore", "-c", script]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=120)


def assemble(paths):
    """The outcome of `ptxas` on each file."""

    def run(path):
        command = ["ptxas", "--gpu-name=sm_80", "--verbose", "--output-file", os.devnull, path]
        return subprocess.run(command, capture_output=True, text=True)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(run, paths))
