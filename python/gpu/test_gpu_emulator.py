"""The emulated driver itself, so that it and the generator of kernels share no misreading."""

import ctypes
import shutil
import subprocess
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest
from on_gpu import emulated, with_toolkit

pytestmark = emulated
ROOT = Path(__file__).parents[2]


class DriverError(Exception):
    pass


class Driver:
    """A copy of the library, since a fault sticks to the one that it happens in."""

    def __init__(self, folder):
        maps = Path("/proc/self/maps").read_text().split()
        path = next(word for word in maps if word.endswith("/libcuda.so.1"))
        self.library = ctypes.CDLL(shutil.copy(path, folder / "copy.so"))
        context = c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxPushCurrent_v2", context)

    def call(self, name, *arguments):
        if code := getattr(self.library, name)(*arguments):
            text = ctypes.c_char_p()
            self.library.cuGetErrorString(code, byref(text))
            raise DriverError(f"{name} gives {code}: {text.value.decode()}")

    def allocate(self, array):
        address = c_uint64()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(array.nbytes))
        return address

    def run(self, ptx, given, blocks=1):
        """Launches `kernel(given, result)` with a thread for each element."""
        module, kernel, result = c_void_p(), c_void_p(), np.empty_like(given)
        source, target, size = self.allocate(given), self.allocate(given), c_size_t(given.nbytes)
        self.call("cuMemcpyHtoDAsync_v2", source, given.ctypes, size, None)
        log = ctypes.create_string_buffer(200)
        options = (ctypes.c_int * 2)(5, 6), (c_void_p * 2)(ctypes.addressof(log), len(log))
        if self.library.cuModuleLoadDataEx(byref(module), ptx.encode(), 2, *options):
            raise DriverError(log.value.decode())
        self.call("cuModuleGetFunction", byref(kernel), module, b"kernel")
        arguments = (c_void_p * 2)(ctypes.addressof(source), ctypes.addressof(target))
        shape = blocks, 1, 1, given.size // blocks, 1, 1
        self.call("cuLaunchKernel", kernel, *shape, 0, None, arguments, None)
        self.call("cuMemcpyDtoH_v2", result.ctypes, target, size)
        return result


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.delenv("EMULATED_CUDA_PTX", raising=False)
    return Driver(tmp_path)


REVERSAL = """
.version 7.0
.target sm_80
.address_size 64
.visible .entry kernel(.param .u64 given, .param .u64 result) {
  .reg .b64 %from, %to, %own, %other, %base;
  .reg .b32 %thread, %value;
  .reg .pred %is_low;
  .shared .align 4 .b8 tile[256];
  ld.param.u64 %from, [given];
  ld.param.u64 %to, [result];
  mov.u32 %thread, %tid.x;
  setp.lt.s32 %is_low, %thread, 40;
  mul.wide.u32 %own, %thread, 4;
  sub.s64 %other, 252, %own;
  add.s64 %from, %from, %own;
  add.s64 %to, %to, %own;
  mov.u64 %base, tile;
  add.s64 %own, %base, %own;
  add.s64 %other, %base, %other;
  ld.global.u32 %value, [%from];
  st.shared.u32 [%own], %value;
  bar.sync 0;
  ld.shared.u32 %value, [%other];
  st.global.u32 [%to], %value;
  ret;
}
"""
NUMBERS = np.arange(64, dtype=np.int32)


def test_a_sound_kernel_runs(driver):
    assert driver.run(REVERSAL, NUMBERS).tolist() == NUMBERS[::-1].tolist()


@pytest.mark.parametrize(
    ("sound", "planted", "complaint"),
    [
        ("bar.sync 0;", "", "nothing has written"),
        ("st.global", "st.shared.u32 [%own], 0; st.global", "a race"),
        ("st.global.u32 [%to]", "ld.param.u64 %to, [result]; st.global.u32 [%to]", "a race"),
        ("bar.sync", "@%is_low bar.sync", "a divergent barrier"),
        (
            "bar.sync",
            "setp.lt.s32 %is_low, %thread, 32; @!%is_low exit; bar.sync",
            "a divergent barrier",
        ),
        ("[%from];", "[%from+4];", "out of bounds"),
        ("[%own],", "[%own+4],", "out of bounds"),
        ("[%from];", "[%to];", "memory that nothing has written"),
        ("ld.global", "@%is_low ld.global", "register that nothing has written"),
        ("[%from];", "[%from+2];", "misaligned"),
        ("ret;", "sin.approx.f32 %value, %value; ret;", "sin.approx.f32 is not known"),
    ],
)
def test_a_planted_fault_is_caught(sound, planted, complaint, driver):
    with pytest.raises(DriverError, match=complaint):
        driver.run(REVERSAL.replace(sound, planted), NUMBERS)


def test_a_fault_shows_only_on_waiting_and_then_sticks(driver):
    with pytest.raises(DriverError, match="cuMemcpyDtoH_v2 gives 700"):
        driver.run(REVERSAL.replace("[%from];", "[%from+4];"), NUMBERS)
    with pytest.raises(DriverError, match="cuMemAlloc_v2 gives 700"):
        driver.allocate(NUMBERS)


def test_the_host_cannot_read_a_device_address(driver):
    with open("/proc/self/mem", "rb", buffering=0) as memory, pytest.raises(OSError):
        memory.seek(driver.allocate(NUMBERS).value)
        memory.read(4)


def collatz(n):
    return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


# The body of a kernel in CUDA C++, for the element `x` at `i`, and what it must give.
BY_NVCC = {
    "arithmetic": (
        np.float64,
        "x = fmin(sqrt(fabs(x)) / (x - 0.25), floor(x)) * rint(x * 0.5);",
        lambda x: np.minimum(np.sqrt(abs(x)) / (x - 0.25), np.floor(x)) * np.rint(x * 0.5),
    ),
    "conversions": (
        np.float32,
        "x = (float)((double)(int)(x / 3) + __half2float(__float2half(x * 1.001f)));",
        lambda x: np.trunc(x / 3) + (x * np.float32(1.001)).astype(np.float16),
    ),
    "integers": (
        np.int64,
        "x = (x / (i + 1) ^ x >> 3) + (long long)((unsigned long long)x >> 60) + (x << 2 | 1);",
        lambda x: (
            (np.trunc(x / np.arange(1, 129)).astype(int) ^ x >> 3) + (x >> 60 & 15) + (x << 2 | 1)
        ),
    ),
    "a divergent loop": (
        np.int32,
        "int n = abs(x) + 1; for (x = 0; n != 1; ++x) n = n & 1 ? 3 * n + 1 : n >> 1;",
        lambda x: [collatz(abs(n) + 1) for n in x.tolist()],
    ),
    "shuffles": (
        np.int32,
        "for (int d = 16; d > 0; d /= 2) x += __shfl_sync(~0u, x, (i & 31) ^ d);",
        lambda x: x.reshape(-1, 32).sum(1).repeat(32),
    ),
    "shared memory": (
        np.float32,
        "__shared__ T s[64]; s[threadIdx.x] = x; __syncthreads(); x = s[63 - threadIdx.x];",
        lambda x: x.reshape(-1, 64)[:, ::-1].ravel(),
    ),
}


@with_toolkit
@pytest.mark.parametrize("name", BY_NVCC)
def test_it_runs_what_nvcc_writes(name, driver, tmp_path):
    dtype, body, wanted = BY_NVCC[name]
    element = {np.float64: "double", np.float32: "float", np.int64: "long long", np.int32: "int"}
    (tmp_path / "k.cu").write_text(f"""
#include <cuda_fp16.h>
using T = {element[dtype]};
extern "C" __global__ void kernel(const T* given, T* result) {{
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  T x = given[i];
  {body}
  result[i] = x;
}}""")
    subprocess.check_call(["nvcc", "--ptx", "--fmad=false", "-arch=sm_80", "k.cu"], cwd=tmp_path)
    given = np.random.default_rng(0).uniform(-999, 999, 128).astype(dtype)
    found = driver.run((tmp_path / "k.ptx").read_text(), given, blocks=2)
    np.testing.assert_array_equal(found, wanted(given))


@with_toolkit
@pytest.mark.skipif(not (ROOT / "src").exists(), reason="it needs the library's source")
def test_the_driver_is_called_as_its_own_header_declares(tmp_path):
    (tmp_path / "check.cpp").write_text("""
#include <cuda.h>
#include <type_traits>
#include "core/gpu/driver.h"
using namespace gradfuse::detail::gpu;
template <class... Ours, class... Theirs>
constexpr bool agree(Outcome (*)(Ours...), CUresult (*)(Theirs...)) {
  return ((sizeof(Ours) == sizeof(Theirs)) && ...);
}
#define CHECK(name, symbol, ...) static_assert(agree(Driver().name, &symbol));
GRADFUSE_DRIVER_FUNCTIONS(CHECK)
static_assert(succeeded == CUDA_SUCCESS && out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR == 75);
static_assert(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR == 76);
static_assert(CU_JIT_ERROR_LOG_BUFFER == 5 && CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES == 6);
""")
    folders = [f"-I{ROOT / folder}" for folder in ("include", "src")]
    subprocess.check_call(["nvcc", "-std=c++20", "-c", "check.cpp", *folders], cwd=tmp_path)
