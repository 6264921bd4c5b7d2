"""What happens when the machine, and not the program, goes wrong, and past each limit."""

import signal
import subprocess
import sys
import time

import pytest
from test_processes import run

import gradfuse as gf

CAP = """
import resource
def cap_memory(more):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + more, resource.RLIM_INFINITY))
"""

FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
"""

TWO_KERNELS = "print(gf.exp(gf.zeros(99)).sum().item())"


def test_a_full_cache_folder_is_one_warning(tmp_path):
    output = run(FULL_DISK + TWO_KERNELS, tmp_path)
    assert output.startswith("99.0\n")
    assert output.count("cannot keep kernels") == 1
    assert list((tmp_path / "kernels").iterdir()) == []


def test_a_read_only_cache_folder_is_one_warning(tmp_path):
    # Permissions do not bind root, so root hands a folder over to a user that they do.
    program = """
import os, tempfile
if os.geteuid() == 0:
    os.seteuid(65534)
with tempfile.TemporaryDirectory() as folder:
    os.mkdir(folder + "/kernels", 0o500)
    os.environ["GRADFUSE_CACHE_DIR"] = folder
    """
    output = run(program + TWO_KERNELS, tmp_path)
    assert output.startswith("99.0\n")
    assert output.count("cannot keep kernels") == output.count("Permission denied") == 1


WRITERS = {
    "safetensors": ("gf.io.save(path, [x])", lambda path: gf.io.load_safetensors(path)["0"]),
    "npy": ("gf.io.save_npy(path, x)", gf.io.load_npy),
    "program": (
        "gf.export_program(lambda y: x * y, gf.ones(())).save(path)",
        lambda path: gf.load_program(path)(gf.ones(())),
    ),
}


@pytest.mark.parametrize(("save", "load"), WRITERS.values(), ids=WRITERS)
def test_a_process_that_is_killed_while_it_saves_leaves_a_whole_file(tmp_path, save, load):
    path = tmp_path / "saved"
    program = f"""
import gradfuse as gf
path = {str(path)!r}
for value in range(1, 10_000):
    x = gf.full((4_000_000,), float(value))
    {save}
"""
    with subprocess.Popen([sys.executable, "-c", program]) as process:
        # The second file is the temporary one of a save that is under way.
        while len(list(tmp_path.iterdir())) < 2 and process.poll() is None:
            time.sleep(0.001)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    x = load(path)
    assert x.shape == (4_000_000,)
    assert x.amin().item() == x.amax().item() >= 1


@pytest.mark.parametrize(("save", "load"), WRITERS.values(), ids=WRITERS)
def test_a_save_to_a_full_disk_raises_and_leaves_the_old_file(tmp_path, save, load):
    path = tmp_path / "saved"
    program = f"path, x = {str(path)!r}, gf.ones(500)\n{save}\n{FULL_DISK}x = x + x\n{save}"
    assert "File too large" in run(program, tmp_path / "cache").splitlines()[-1]
    assert load(path).sum().item() == 500


def test_memory_that_runs_out_is_an_error_that_changes_nothing(tmp_path):
    program = """
count = gf.Variable(0.0)
@gf.compile(dynamic=True)
def step(x):
    count.assign(count + 1)
    return gf.outer(x, x)
step(gf.ones(4))
cap_memory(512 << 20)
for attempt in (lambda: step(gf.ones(20_000)), lambda: [gf.ones(9**7) + i for i in range(99)]):
    try:
        attempt()
    except gf.Error as error:
        print("out of memory" in str(error))
print(count.item(), step(gf.ones(5))[0].sum().item())
"""
    assert run(CAP + program, tmp_path) == "True\nTrue\n1.0 5.0\n"


PAST_A_LIMIT = {
    "rank": ("gf.zeros([1] * 100_000)", "32"),
    "tree depth": ("x = []\nx.append(x)\ngf.compile(lambda x: x)(x)", "256"),
    "size": ("gf.zeros(2**40, 2**40)", "64 bits"),
    "threads": ("gf.set_num_threads(10**9)", "1024"),
    "header size": (
        "with open(path, 'wb') as file:\n"
        "    file.write((10**8 + 1).to_bytes(8, 'little') + b'{')\n"
        "    file.truncate(10**8 + 9)\n"
        "gf.io.load_safetensors(path)",
        "100000000",
    ),
    "header depth": (
        "open(path, 'wb').write((10**6 + 5).to_bytes(8, 'little') + b'{\"a\":' + b'[' * 10**6)\n"
        "gf.io.load_safetensors(path)",
        "nest",
    ),
}


@pytest.mark.parametrize(("program", "message"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_in_little_memory(tmp_path, program, message):
    start = f"{CAP}path = {str(tmp_path / 'file')!r}\ncap_memory(256 << 20)\n"
    last = run(start + program, tmp_path).splitlines()[-1]
    assert last.startswith("gradfuse.")
    assert message in last
