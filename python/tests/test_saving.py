"""What saving does to the file system, and how much memory loading takes."""

import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from test_processes import run

import gradfuse as gf


@pytest.fixture(params=["save", "save_npy", "save_npz"])
def save(request):
    write = getattr(gf.io, request.param)
    return lambda path: write(
        path, gf.ones(2) if request.param == "save_npy" else {"w": gf.ones(2)}
    )


def test_links_stay_links_also_if_their_target_is_new(tmp_path, save):
    (tmp_path / "runs").mkdir()
    (tmp_path / "latest").symlink_to("runs/best")
    (tmp_path / "runs" / "best").symlink_to("7")
    save(tmp_path / "latest")
    assert (tmp_path / "latest").is_symlink() and (tmp_path / "runs" / "7").is_file()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(gf.FormatError, match="symbolic links"):
        save(tmp_path / "loop")


@pytest.mark.parametrize("name", ["模" * 85, os.fsdecode(b"caf\xe9"), "{0} %s"])
def test_any_legal_name_is_taken(tmp_path, save, name):
    save(tmp_path / name)
    assert os.listdir(tmp_path) == [name]


def test_the_owner_and_the_mode_stay(tmp_path, save):
    path = tmp_path / "x"
    path.touch(0o640)
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    shutil.chown(path, *owner)
    save(path)
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (*owner, 0o640)


def test_a_read_only_file_is_refused(tmp_path, save):
    (tmp_path / "x").write_text("precious")
    (tmp_path / "x").chmod(0o444)
    with pytest.raises(gf.FormatError, match="Permission denied"):
        save(tmp_path / "x")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_a_kill_leaves_nothing_that_looks_like_a_checkpoint(tmp_path):
    (tmp_path / "runs").mkdir()
    program = f"""
import resource, signal
w = gf.ones(1 << 20) + 1
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
gf.io.save("{tmp_path}/runs/step_5.safetensors", w)
"""
    run(program, tmp_path / "cache")
    [left] = os.listdir(tmp_path / "runs")
    assert left.startswith(".") and "step" not in left and "safetensors" not in left


def mebibytes_of_growth(before, load, cache):
    program = f"""
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
gf.ones(1 << 20).to(gf.bfloat16).to(gf.float32)
{before}
before = peak()
{load}
print((peak() - before) // 1024)
"""
    return int(run(program, cache))


@pytest.mark.parametrize("dtype", [gf.float32, gf.bfloat16])
def test_loading_into_a_model_needs_little_more_memory(tmp_path, dtype):
    gf.io.save(tmp_path / "x", [gf.full((1 << 25,), 2, dtype=dtype)])
    model = "model = [gf.Variable(gf.arange(float(1 << 25)))]"
    load = f"gf.io.load_into(model, '{tmp_path}/x'); assert model[0].amin() == model[0].amax() == 2"
    assert mebibytes_of_growth(model, load, tmp_path / "cache") < 128 / 3


def test_widening_needs_only_the_file_and_the_result(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(1 << 24, ">u2"))
    assert mebibytes_of_growth("", f"gf.io.load_npy('{tmp_path}/x.npy')", tmp_path / "cache") < 110


def test_a_thread_that_reads_beside_a_load_sees_only_whole_values():
    values = [np.arange(1 << 16, dtype="f4") + start for start in (0, 1)]
    weight = gf.Variable(gf.tensor(values[0]))
    loader = threading.Thread(
        target=lambda: [gf.io.load_into([weight], {"0": values[i % 2]}) for i in range(2000)]
    )
    loader.start()
    seen = set()
    while loader.is_alive():
        seen.add(weight[-1].item())
    assert seen and seen <= {65535, 65536}


class Run:
    """What the first release saved after three steps, with the losses of three more."""

    def __init__(self):
        layers = [gf.nn.Linear(3, 4), gf.nn.BatchNorm1d(4), gf.nn.Linear(4, 2)]
        self.model = gf.nn.Sequential(*layers)
        self.adam = gf.optim.AdamW(gf.parameters(self.model), 0.05)
        self.schedule = gf.optim.Schedule(self.adam, warmup_steps=2, cosine_steps=10)
        self.generator = gf.Generator(5)

    def step(self):
        x = gf.randn((8, 3), generator=self.generator)
        with gf.GradientTape() as tape:
            loss = gf.mean(gf.square(self.model(x) - x[:, :2]))
        self.adam.step(tape.gradient(loss, gf.parameters(self.model)))
        self.schedule.step()
        return loss.item()


def test_training_goes_on_from_a_checkpoint_of_the_first_release():
    # That file must never be written again.
    path, resumed = Path(__file__).parents[2] / "tests/io/first_release.safetensors", Run()
    gf.io.load_into(vars(resumed), path)
    expected = json.loads(gf.io.load_metadata(path)["losses"])
    assert [resumed.step() for _ in range(3)] == pytest.approx(expected, 1e-5)
