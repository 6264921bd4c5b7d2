import re

import pytest
from manual import BLOCK, PAGES, blocks, run_python_blocks

import gradfuse as gf

ROOT = PAGES[0].parents[1]
# These need PyTorch and a GPU, and run with the tests that have them.
ELSEWHERE = ("torch.md", "gpu.md")
WITH_PYTHON = [page for page in PAGES if blocks(page, "python") and page.name not in ELSEWHERE]


@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda p: p.name)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python_blocks(page, {"gf": gf})


def test_the_c_declarations_are_those_of_an_emitted_header(tmp_path):
    example = gf.compiler.mark_dynamic(gf.zeros(8, 3), 0)
    gf.export_program(gf.nn.Linear(3, 2), example).emit_object(tmp_path / "model.o")
    header = " ".join((tmp_path / "model.h").read_text().split())
    [(_, shown)] = [block for page in PAGES for block in blocks(page, "c")]
    for declaration in shown.splitlines():
        assert declaration in header


def test_no_block_is_in_a_language_that_nothing_runs():
    languages = {block[1] for page in PAGES for block in BLOCK.finditer(page.read_text())}
    # The oracle installs the package as the one block for a shell says.
    assert languages == {"cpp", "python", "c", "sh", "text"}
    assert sum(len(blocks(page, "sh")) for page in PAGES) == 1


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("*.md")], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
