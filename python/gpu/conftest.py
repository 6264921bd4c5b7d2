"""These tests need a GPU: a real one, or the emulated driver's."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from on_gpu import IS_EMULATED, STRIDE, assemble

import gradfuse as gf


def checks_kernels(session):
    return IS_EMULATED and shutil.which("ptxas") and not hasattr(session.config, "workerinput")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    gf.cuda()
    if checks_kernels(session):
        os.environ["EMULATED_CUDA_PTX"] = tempfile.mkdtemp()


def pytest_sessionfinish(session):
    """NVIDIA's assembler has to accept the kernels that the tests have run."""
    if not checks_kernels(session):
        return
    folder = Path(os.environ["EMULATED_CUDA_PTX"])
    reports = assemble(sorted(folder.iterdir())[::STRIDE])
    refusals = [report.stderr for report in reports if report.returncode != 0]
    print(f"\nptxas accepts {len(reports) - len(refusals)} of {len(reports)} kernels", *refusals)
    if refusals:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
    else:
        shutil.rmtree(folder)


@pytest.fixture
def gpu():
    return gf.cuda()


@pytest.fixture(autouse=True)
def _seed():
    gf.manual_seed(0)
