import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import gradfuse as gf


def test_grad_takes_argnums_aux_and_keywords():
    def f(a, b, *, scale):
        return a * b * b * scale, "aux"

    (value, aux), (db, da) = gf.value_and_grad(f, (-1, 0), has_aux=True)(3.0, 2.0, scale=10)
    assert (value.item(), aux, db.item(), da.item()) == (120, "aux", 120, 40)
    with pytest.raises(gf.AutodiffError, match="argnums"):
        gf.grad(f, 2)(3.0, 2.0, scale=1)
    with pytest.raises(gf.AutodiffError, match="but returned a tuple"):
        gf.grad(f)(3.0, 2.0, scale=1)
    with pytest.raises(gf.AutodiffError, match="must be floating-point"):
        gf.grad(f, has_aux=True)(3, 2.0, scale=1)


def test_derivatives_of_any_order_go_through_compile():
    cube = gf.compile(lambda x: x * x * x)
    assert gf.compile(gf.grad(gf.grad(cube)))(gf.tensor(2.0)).item() == 12


def test_the_tape_records_inside_with():
    w, x = gf.Variable(2.0), gf.tensor(3.0)
    with gf.GradientTape() as tape:
        tape.watch(x)
        slope = tape.gradient(w * x * x, x, create_graph=True)
    found = tape.gradient(slope, {"w": w, "x": x}, seed=gf.tensor(10.0))
    assert (found["w"].item(), found["x"].item()) == (60, 40)
    with pytest.raises(gf.AutodiffError, match="recorded no target"):
        tape.gradient(w * 2, w)
    with pytest.raises(gf.AutodiffError, match="never entered"):
        gf.GradientTape().gradient(x, x)


def test_compile_decorates_functions_and_methods():
    class Scale(gf.nn.Module):
        def __init__(self, factor):
            self.factor = factor

        @gf.compile(fullgraph=True)
        def forward(self, x, *, shift=0):
            """Scales."""
            return {"y": x * self.factor + shift}

    x = gf.ones(1)
    results = [Scale(2)(x), Scale(2)(x), Scale(3)(x), Scale(3)(x, shift=1), Scale(3.0)(x, shift=1)]
    assert [result["y"].item() for result in results] == [2, 2, 3, 4, 4]
    assert (Scale.forward.stats().captures, Scale.forward.__doc__) == (3, "Scales.")


def test_a_symbolic_size_acts_as_an_int():
    @gf.compile(dynamic=True, fullgraph=True)
    def halves(x):
        (n,) = x.shape
        return x.narrow(0, n // 2, n - n // 2).sum() * (2 * n + 1) if n > 2 else x

    assert [halves(gf.ones(n)).item() for n in (3, 8)] == [14, 68]
    assert halves.stats().captures == 1
    scaled = gf.compile(lambda x: x[0] * x.size(0) ** -0.5 * len(range(x.size(0))), dynamic=True)
    assert [scaled(gf.ones(n)).item() for n in (4, 16)] == [2, 4]


def test_a_fallback_is_a_python_warning():
    magnitude = gf.compile(lambda x: x if x > 0 else -x, name="magnitude")
    with pytest.warns(RuntimeWarning, match="magnitude runs eagerly"):
        assert magnitude(gf.tensor(-2)).item() == 2
    assert magnitude(gf.tensor(3)).item() == 3
    assert magnitude.stats().fallbacks == 2


def test_an_exception_passes_through_and_changes_no_variable():
    count = gf.Variable(0)

    @gf.compile
    def fail():
        count.assign(count + 1)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        fail()
    assert count.item() == 0


def test_compile_refuses_bad_options_and_lost_changes():
    with pytest.raises(gf.compiler.InvalidBackend, match="gpu"):
        gf.compile(abs, backend="gpu")
    with pytest.raises(gf.compiler.GraphCaptureError, match="changed an argument"):
        gf.compile(lambda items: items.append(gf.ones(1)))([])


def test_threads_share_a_cold_function_and_its_variables():
    total = gf.Variable(0.0)
    add = gf.compile(lambda x: total.assign(total + gf.grad(lambda y: (y * y).sum())(x).sum()))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: add(gf.ones(n % 4 + 2)), range(400)))
    assert total.item() == 2800


@pytest.mark.filterwarnings("ignore:.*runs eagerly")
def test_threads_that_fall_back_lose_no_update():
    total = gf.Variable(0.0)

    @gf.compile
    def add():
        before = total.item()
        time.sleep(0.0001)
        total.assign(before + 1)

    def print_and_add(_):
        gf.compile(lambda: repr(total.item()) + repr(total))()
        add()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(print_and_add, range(200)))
    assert total.item() == 200
