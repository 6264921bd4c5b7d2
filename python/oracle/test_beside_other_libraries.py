import os
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.torch
import torch
from cases.base import ALL, gradfuse_dtype

import gradfuse as gf


@pytest.mark.parametrize("dtype", ALL)
def test_dlpack_shares_memory_with_pytorch_both_ways(dtype):
    theirs = torch.arange(6).reshape(2, 3).to(getattr(torch, dtype)).T
    ours = gf.from_dlpack(theirs)
    assert (ours.dtype, ours.tolist()) == (gradfuse_dtype(dtype), theirs.tolist())
    back = torch.from_dlpack(ours)
    assert (back.data_ptr(), back.stride()) == (theirs.data_ptr(), theirs.stride())


def test_a_reversed_view_reaches_pytorch_as_a_copy():
    assert torch.from_dlpack(gf.from_dlpack(np.arange(3)[::-1])).tolist() == [2, 1, 0]


def test_dlpack_shares_memory_with_jax_both_ways():
    theirs = jnp.arange(100.0)
    assert gf.from_dlpack(theirs).numpy().ctypes.data == theirs.unsafe_buffer_pointer()
    ours = gf.arange(100.0)
    assert jnp.from_dlpack(ours).unsafe_buffer_pointer() == ours.numpy().ctypes.data


@pytest.mark.parametrize("modules", ["gradfuse, torch, jax", "jax, torch, gradfuse"])
def test_training_works_beside_their_copies_of_llvm(modules, tmp_path):
    program = f"""
import {modules}
from test_training import train_fashion_mnist
assert jax.jit(lambda x: x + 1)(1) == 2 and torch.ones(2).sum() == 2
assert train_fashion_mnist()[0] > 0.84
"""
    tests = Path(__file__).parent.parent / "tests"
    settings = {"PYTHONPATH": str(tests), "GRADFUSE_CACHE_DIR": str(tmp_path)}
    finished = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | settings
    )
    assert finished.returncode == 0


def test_a_state_dict_loads_as_it_is():
    theirs = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3)).bfloat16()
    for state in (theirs.state_dict(), theirs.state_dict(keep_vars=True)):
        ours = gf.nn.Sequential(gf.nn.Linear(2, 3), gf.nn.BatchNorm1d(3))
        gf.io.load_into(ours, state)
        assert ours[0].weight.tolist() == theirs[0].weight.tolist()


@pytest.mark.parametrize("name", ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"])
def test_every_8_bit_float_has_pytorchs_value(tmp_path, name):
    theirs = torch.arange(256, dtype=torch.uint8).view(getattr(torch, f"float8_{name}"))
    safetensors.torch.save_file({"w": theirs}, tmp_path / "x")
    ours = gf.io.load_safetensors(tmp_path / "x")["w"].to(gf.float32)
    np.testing.assert_array_equal(ours.numpy(), theirs.float().numpy())
