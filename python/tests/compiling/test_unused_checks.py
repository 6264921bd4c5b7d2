"""Work that can raise does so even if nothing uses its result."""

import pytest

import gradfuse as gf


def index(bad):
    return bad.to(gf.int64).reshape(1) * 7


# Each fails if its 0-d argument is 1, and not if it is 0.
WORK = {
    "gather": lambda bad: gf.ones(3).index_select(0, index(bad)),
    "subscript": lambda bad: gf.ones(3)[index(bad)],
    "scatter": lambda bad: gf.scatter(gf.ones(3), 0, index(bad), gf.ones(1)),
    "index_add": lambda bad: gf.index_add(gf.ones(3), 0, index(bad), gf.ones(1)),
    "embedding": lambda bad: gf.embedding(index(bad), gf.ones(3, 2)),
    "one_hot": lambda bad: gf.one_hot(index(bad), 3),
    "label": lambda bad: gf.cross_entropy(gf.ones(1, 3), index(bad)),
    "divisor": lambda bad: 5 // (index(bad) - 7),
    "remainder": lambda bad: 5 % (index(bad) - 7),
    "cholesky": lambda bad: gf.linalg.cholesky(gf.eye(2) * (0.5 - bad)),
    "solve": lambda bad: gf.linalg.solve(gf.eye(2) * (1 - bad), gf.ones(2)),
    "multinomial": lambda bad: gf.multinomial(gf.ones(3) * (1 - bad), 1),
}


def dropping(work):
    return lambda x: (work(x), gf.sin(x))[1]


def in_scan(f):
    return lambda x: gf.scan(lambda c, s: (c + f(s), None), x, gf.stack([x * 0, x]))[0]


def in_while(f):
    def step(x):
        return lambda c: (f(x), c + 1)[1]

    return lambda x: gf.while_loop(lambda c: c < 3, step(x), x, max_steps=4)


PLACES = {
    "itself": lambda f: f,
    "compile": gf.compile,
    "region": gf.compiler.nested_compile_region,
    "checkpoint": gf.checkpoint,
    "scan": in_scan,
    "while": in_while,
    "cond": lambda f: lambda x: gf.cond(x < 0, lambda: x, lambda: f(x)),
    "vmap": lambda f: lambda x: gf.vmap(f, randomness="same")(gf.stack([x * 0, x])).sum(),
    "grad": gf.grad,
    "jvp": lambda f: lambda x: gf.jvp(in_scan(f), (x,), (x,))[1],
}


def check(f):
    f(gf.tensor(0.0))
    with pytest.raises(gf.Error, match="but got"):
        f(gf.tensor(1.0))


@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize("work", WORK)
def test_each_kind_of_work_raises(work, backend):
    check(dropping(WORK[work]))
    check(gf.compile(dropping(WORK[work]), backend=backend, fullgraph=True))


@pytest.mark.parametrize("work", ["gather", "solve"])
@pytest.mark.parametrize("place", PLACES)
def test_it_raises_wherever_it_is(place, work):
    f = PLACES[place](dropping(WORK[work]))
    check(f)
    check(gf.compile(f, fullgraph=True))
    check(gf.compile(dropping(f), fullgraph=True))
    check(gf.grad(gf.compile(dropping(f))))
    check(gf.export_program(dropping(f), gf.tensor(0.0)))


def test_a_loop_with_no_step_and_an_untaken_branch_check_nothing():
    def f(x):
        gf.while_loop(lambda c: c < 0, lambda c: (WORK["gather"](x), c)[1], x)
        return gf.cond(x > 0, lambda: x, lambda: dropping(WORK["solve"])(x))

    assert gf.compile(f)(gf.tensor(1.0)).item() == 1


def test_a_backward_loop_does_not_check_what_it_has_not_stored():
    def step(carry, _):
        gf.linalg.cholesky(gf.eye(2) * carry)
        return carry + 1, None

    def f(x):
        return gf.scan(step, x, length=3)[0]

    for gradient in (gf.grad(f), gf.compile(gf.grad(f)), gf.grad(gf.compile(f))):
        assert gradient(gf.tensor(1.0)).item() == 1


def test_only_the_check_of_an_unused_gather_runs():
    def f(x, rows):
        gf.index_select(x @ x, 0, rows)
        return gf.sort(x)[1]

    graph = gf.compile(f).explain(gf.ones(3, 3), gf.tensor([0])).graph
    assert graph.count("check_index") == 1 and "gather" not in graph and "contract" not in graph
