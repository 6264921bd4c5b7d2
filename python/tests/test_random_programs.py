import re
from functools import cache

import pytest
from cases import CASES
from random_programs import comparison, library, vocabulary
from random_programs.closure import PLACES
from random_programs.comparison import compare
from random_programs.generator import GENERATORS, generate
from random_programs.program import HELPERS, Input, Line, Program
from random_programs.shrinking import shrink

import gradfuse as gf


@pytest.mark.parametrize("seed", range(180))
def test_native_agrees_with_the_reference(seed):
    program = generate(seed)
    assert compare(program).mismatch is None, program


def test_the_reciprocal_of_a_rounding_error_is_no_mismatch():
    assert compare(generate(7627, "general")).mismatch is None


def test_a_rounding_to_zero_before_a_test_for_zero_is_no_mismatch():
    assert compare(generate(16820)).mismatch is None


def test_the_vocabulary_has_every_operation():
    lines = vocabulary.EXACT + vocabulary.ROUNDED + library.EXACT + library.ROUNDED
    used = set(re.findall(r"gf\.([\w.]+)\(", " ".join(lines)))
    assert {case.name for case in CASES} - used == {"to", "index"}


def test_a_function_that_misses_a_change_in_any_place_is_found(monkeypatch):
    def never_captured_again(function):
        return gf.compile(lambda *arguments: function(*arguments), frozen=True, dynamic=False)

    monkeypatch.setattr(comparison, "WAYS", {"stale": never_captured_again})
    left = set(PLACES)
    for program in (generate(seed, "general") for seed in range(1000)):
        places = {x.place for x in (*program.slots, *program.inputs)} - {None}
        if len(places) == 1 and places <= left and compare(program).mismatch:
            left -= places
        if not left:
            break
    assert not left


@pytest.mark.parametrize("kind", GENERATORS)
def test_a_seed_gives_one_program(kind):
    assert generate(7, kind) == generate(7, kind) != generate(8, kind)


@cache
def source_of(seed, kind):
    return generate(seed, kind).source()


# A line that the library refuses is dropped, so a feature that always raised would go unnoticed.
@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("loops", r"\(gradient\(.*iterated\(.*, None, "),
        ("loops", r"\(gradient\(.*iterated\(.*, 64, "),
        ("loops", r"mapped\(gradient\(.*iterated\(.*, None, "),
        ("loops", r"gradient\(mapped.*iterated\("),
        ("loops", r"\(gradient\(.*scanned\("),
        ("loops", r"\(gradient\(.*checkpoint=True"),
        ("tables", r"\(gradient\(.*iterated\("),
        ("tables", r"\(mapped\(.*scanned\("),
        ("tables", r"\(gradient\(.*keeping\(lambda"),
        ("factorizations", r"gf\.vmap\("),
        ("factorizations", r"gf\.grad\("),
        ("algebra", r"gf\.vmap\(gf\.jacfwd\("),
        ("mixed", r"(v\d+) = rounded\(.*as_complex(?s:.*)\(\1\b"),
        ("mixed", r"gf\.fft\.\w+\(rounded\(as_complex"),
        ("mixed", r"hermitian\("),
        ("mixed", r"wrapped\(.*gf\.uint8"),
        ("mixed", r"wrapped\(.*gf\.uint64"),
        ("mixed", r"regular\(recast\(.*, 17, 17\)"),
        ("mixed", r"assigned\(w, gf\.index_"),
        ("mixed", r"assigned\(w, gf\.scatter_add"),
        ("mixed", r"shuffled\("),
        ("mixed", r"\(gradient\(.*integrated\(.*, [26]\), "),
        ("mixed", r"\(gradient\(.*integrated\(.*, [79]\), "),
        ("mixed", r"\(gradient\(.*stiff=False"),
        ("mixed", r"\(gradient\(.*stiff=True"),
        ("mixed", r"\(gradient\(.*by_root\("),
        ("mixed", r"\(gradient\(.*by_fixed_point\("),
        ("mixed", r"\(gradient\(.*by_cg\("),
        ("mixed", r"\(gradient\(.*by_gmres\("),
        ("mixed", r"by_gmres\(.*j\)"),
        ("mixed", r"\(batched\(.*(integrated|by_\w+)\("),
        ("mixed", r"\(tangent\(.*(integrated|by_\w+)\("),
        ("mixed", r"sparse\.jacobian\((?s:.*)\(gradient\(.*\.values"),
        ("mixed", r"sparse\.hessian\((?s:.*)\(gradient\(.*\.values"),
        ("mixed", r"\bs\d+_(?s:.*)= gf\.sparse\."),
        ("mixed", r"\(gradient\(.*through_a_table\("),
    ],
)
def test_a_kind_of_program_has_what_it_is_for(kind, pattern):
    assert any(re.search(pattern, source_of(seed, kind)) for seed in range(1000))


def program_of(expression):
    w, x = (Input(name, "float32", (0, 0), "dense") for name in ("w", "v0"))
    return Program(0, ((9,),), (x,), w, (Line("v1", expression),), ("v1",))


@pytest.mark.parametrize(
    "expression",
    [
        "gf.linalg.eigvalsh(positive(v0))",
        "gf.grad(lambda a: repeated(gf.sin, a, 2, max_steps=None).sum())(v0)",
    ],
)
def test_only_a_program_with_a_cause_for_it_may_be_refused_an_export(expression, monkeypatch):
    assert compare(program_of(expression)).mismatch is None
    monkeypatch.setitem(HELPERS, "disguised", eval(f"lambda v0: {expression}", dict(HELPERS)))
    assert compare(program_of("disguised(v0)")).mismatch.startswith("exported")


def test_a_wrong_imaginary_part_is_found(monkeypatch):
    ways = {"conjugated": lambda f: lambda *arguments: map(gf.conj, f(*arguments))}
    monkeypatch.setattr(comparison, "WAYS", ways)
    assert compare(program_of("gf.complex(v0, v0)")).mismatch


def test_a_planted_fault_is_found_and_shrunk_to_its_line(monkeypatch):
    def with_a_wrong_tanh(function):
        def run(*arguments):
            with monkeypatch.context() as patch:
                patch.setattr(gf, "tanh", gf.sin)
                return function(*arguments)

        return run

    monkeypatch.setattr(comparison, "WAYS", {"wrong": with_a_wrong_tanh})
    general = (generate(seed, "general") for seed in range(200))
    programs = (p for p in general if len(p.lines) > 5)
    found = next(p for p in programs if "(gf.tanh(" in p.source() and compare(p).mismatch)
    small = shrink(found, lambda candidate: compare(candidate).mismatch)
    assert len(small.lines) <= 2
    assert compare(small).mismatch
