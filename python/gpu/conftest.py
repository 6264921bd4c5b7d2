"""These tests need a GPU: a real one, or the emulated driver's."""

import pytest

import gradfuse as gf


def pytest_sessionstart():
    gf.cuda()


@pytest.fixture
def gpu():
    return gf.cuda()


@pytest.fixture(autouse=True)
def _seed():
    gf.manual_seed(0)
