"""The race's workloads, held to budgets that need no clock."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gradfuse as gf

RACE = Path(__file__).parents[2] / "bench" / "race"
sys.path.append(str(RACE))

from engines import Gradfuse  # noqa: E402
from measure import WORKLOADS  # noqa: E402
from trees import each, leaves  # noqa: E402

# Kernels, LLVM instructions and MiB of arena, the last two a few percent above what it takes.
BUDGETS = {
    "mlp": (14, 1980, 0.58),
    "tiny_mlp": (12, 1460, 0.0099),
    "cnn": (75, 4900, 10.0),
    "gpt": (110, 6050, 26.0),
    "pinn": (91, 3890, 4.1),
    "hvp": (25, 2290, 1.3),
    "rowwise": (8, 710, 0.52),
    "lstm": (21, 2180, 5.7),
    "gmm": (23, 2190, 1.4),
    "ode": (22, 2750, 1.6),
}

ONE_CALL = """
import sys
from engines import Gradfuse
from measure import WORKLOADS
from trees import each
on = Gradfuse()
plain, arrays = WORKLOADS[sys.argv[1]](on, 1)
function = on.prepare(plain)
function(*each(on.tensor, arrays))
print(function.stats().kernels, function.stats().arena_bytes)
"""


def prepared(name, times=1):
    on = Gradfuse()
    plain, arrays = WORKLOADS[name](on, times)
    return plain, on.prepare(plain), each(on.load, arrays)


@pytest.mark.parametrize("name", BUDGETS)
def test_code_and_memory_stay_within_their_budgets(name, tmp_path):
    is_x86 = platform.machine() == "x86_64"
    # A named processor has the same caches on every machine.
    settings = {
        "GRADFUSE_CPU": "x86-64-v3" if is_x86 else "generic",
        "GRADFUSE_NUM_THREADS": "1",
        "GRADFUSE_LOG": "llvm",
        "GRADFUSE_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [sys.executable, "-c", ONE_CALL, name]
    done = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, check=True
    )
    kernels, arena = map(int, done.stdout.split())
    bodies = re.findall(r"^define .*?^}", done.stderr, re.MULTILINE | re.DOTALL)
    instructions = sum(body.count("\n  ") for body in bodies)
    most_kernels, most_instructions, most_mebibytes = BUDGETS[name]
    assert kernels <= most_kernels
    assert arena <= most_mebibytes * 2**20
    # Other processors have more registers to unroll over, and no masks.
    assert 0 < instructions <= most_instructions * (1 if is_x86 else 3)


@pytest.mark.parametrize("name", WORKLOADS)
def test_compiled_results_are_the_eager_ones_for_any_number_of_threads(name):
    plain, _, arguments = prepared(name)
    before = gf.get_num_threads()
    runs = []
    try:
        for threads in (1, 3):
            gf.set_num_threads(threads)
            runs.append(leaves(gf.compile(plain, fullgraph=True)(*arguments)))
    finally:
        gf.set_num_threads(before)
    for alone, together, eager in zip(*runs, leaves(plain(*arguments)), strict=True):
        np.testing.assert_array_equal(alone.numpy(), together.numpy())
        precision = 2e-5 if eager.dtype == gf.float32 else 1e-12
        scale = np.abs(eager.numpy()).max() + 1e-6
        np.testing.assert_allclose(alone.numpy(), eager.numpy(), rtol=0, atol=precision * scale)


def test_the_memory_of_attention_is_linear_in_its_length():
    def arena(times):
        _, function, arguments = prepared("attention", times)
        function(*arguments)
        return function.stats().arena_bytes

    small, large = arena(2), arena(8)
    assert large <= 4.4 * small
    # That is less than one head's scores.
    assert large < 4 * 8192**2 / 2


@pytest.mark.parametrize(("queries", "keys"), [(600, 600), (530, 700), (700, 530), (40, 520)])
@pytest.mark.parametrize("causal", [False, True])
def test_long_attention_and_its_derivatives_are_those_of_the_plain_formula(queries, keys, causal):
    random = np.random.default_rng(0)
    shapes = [(2, queries, 3), (1, keys, 3), (2, keys, 2), (queries, keys)]
    inputs = [gf.tensor(random.standard_normal(shape)) for shape in shapes]
    visible = gf.tensor(np.tri(queries, keys, dtype=bool) | (not causal))

    def plain(q, k, v, bias):
        scores = q @ gf.transpose(k, 1, 2) / 3**0.5 + bias
        return gf.softmax(gf.where(visible, scores, -np.inf), -1) @ v

    def fused(q, k, v, bias):
        return gf.scaled_dot_product_attention(q, k, v, attn_mask=bias, is_causal=causal)

    def derivatives(attend):
        gradient = gf.value_and_grad(lambda all: gf.sum(gf.sin(attend(*all))))
        return lambda all: gf.jvp(gradient, (all,), (all,))

    wanted = leaves(derivatives(plain)(inputs))
    for found in (derivatives(fused), gf.compile(derivatives(fused), fullgraph=True)):
        for own, other in zip(leaves(found(inputs)), wanted, strict=True):
            np.testing.assert_allclose(own.numpy(), other.numpy(), rtol=1e-9, atol=1e-10)
