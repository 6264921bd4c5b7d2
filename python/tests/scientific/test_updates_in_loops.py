"""Loops, updates and lookups cost what they touch. Costs are counted in kernels and bytes."""

import numpy as np
import pytest

import gradfuse as gf

WIDTH = 8


def normal(*shape):
    return gf.randn(shape, dtype=gf.float64, generator=gf.Generator(sum(shape)))


def kernels(f, *args):
    return gf.compile(f, fullgraph=True).explain(*args).kernels


def bytes_in_loops(f, *args):
    return sum(k.bytes for k in kernels(f, *args) if k.launches > 1)


def peak_bytes(f, *args):
    f(*args)
    context = gf.ExecutionContext()
    before = context.memory_info().live_bytes
    with context:
        f(*args)
    return context.stats().peak_bytes - before


def put(table, i):
    return gf.index_put(table, (i,), gf.tanh(table[i - 1]) + table[i] / 2)


def add_twice(table, i):
    return gf.index_add(table, 0, gf.stack([i, i]), gf.sin(table[gf.stack([i - 1, i])]))


def put_twice(table, i):
    return gf.index_put(table, (gf.stack([i, i + 1, i]),), gf.cos(table[gf.stack([i - 1] * 3)]))


def put_slice(table, i):
    return gf.index_put(table, (i, slice(2, 5)), gf.tanh(table[i - 1, i % 3]))


def through_reshape(table, i):
    return put(table.reshape(-1, 2), i).reshape(table.shape)


def axes_apart(table, i):
    cube = table.reshape(-1, 2, 4)
    return gf.index_put(cube, (i, slice(None), i % 4), cube[i - 1, :, i % 3]).reshape(table.shape)


def in_a_branch(table, i):
    return gf.cond(i % 3 > 0, lambda: put(table, i), lambda: table)


def in_a_loop(table, i):
    return gf.scan(lambda t, j: (put(t, i + j), None), table, gf.arange(2))[0]


def reads_old_rows_later(table, i):
    new = gf.index_put(table, (i,), gf.tanh(table[i - 1]))
    return gf.index_put(new, (i + 1,), table[i] * new[i])


UPDATES = [put, add_twice, put_twice, put_slice, through_reshape, in_a_branch, in_a_loop]
UPDATES += [reads_old_rows_later, axes_apart]
STEPS = 12


def scanned(update, table):
    return gf.scan(lambda t, i: (update(t, i), None), table, gf.arange(1, STEPS))[0]


def while_looped(update, table):
    step = lambda c: (c[0] + 1, update(c[1], c[0]))  # noqa: E731
    return gf.while_loop(lambda c: c[0] < STEPS, step, (gf.tensor(1), table))[1]


def unrolled(update, table):
    for i in range(1, STEPS):
        table = update(table, gf.tensor(i))
    return table


@pytest.mark.parametrize("loop", [scanned, while_looped])
@pytest.mark.parametrize("update", UPDATES)
def test_a_step_and_its_gradient_cost_the_same_for_any_table(update, loop):
    def f(table):
        return loop(update, table).square().sum()

    for way in (f, gf.grad(f)):
        small, large = (bytes_in_loops(way, normal(rows, WIDTH)) for rows in (200, 20_000))
        assert 0 < large <= small

    table = normal(200, WIDTH)
    before = table.numpy().copy()
    expected = gf.value_and_grad(lambda t: unrolled(update, t).square().sum())(table)
    for found, wanted in zip(gf.compile(gf.value_and_grad(f))(table), expected, strict=True):
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), 1e-12, 1e-13)
    np.testing.assert_array_equal(table.numpy(), before)


@pytest.mark.parametrize(
    "look",
    [
        lambda table, i: table[i],
        lambda table, i: table[i, 3] * table[i + 1],
        lambda table, i: table[i][1],
        lambda table, i: table[:, 2][i] * table.T[:, i] + table.T[i % 3, i],
        lambda table, i: gf.exp(table / 2)[i] - gf.log_softmax(table, 0)[i + 1],
        lambda table, i: table[5] * i,
        lambda table, i: gf.cond(i % 2 > 0, lambda: table[i] ** 2, lambda: table[i - 1]),
        lambda table, i: gf.scan(lambda c, j: (c * table[j], None), table[i], gf.arange(3))[0],
    ],
)
@pytest.mark.parametrize("dtype", [gf.float32, gf.float64])
def test_the_gradient_of_a_lookup_in_a_loop_adds_to_one_table(look, dtype):
    def f(table):
        def step(total, i):
            return gf.tanh(total + look(table, i)), None

        return gf.scan(step, gf.zeros(WIDTH, dtype=dtype), gf.arange(STEPS))[0].sum()

    def plain(table):
        total = gf.zeros(WIDTH, dtype=dtype)
        for i in range(STEPS):
            total = gf.tanh(total + look(table, gf.tensor(i)))
        return total.sum()

    small, large = (bytes_in_loops(gf.grad(f), normal(n, WIDTH).to(dtype)) for n in (200, 20_000))
    assert 0 < large <= small
    table = normal(200, WIDTH).to(dtype)
    precision = 1e-12 if dtype == gf.float64 else 1e-5
    found = gf.compile(gf.grad(f))(table).numpy()
    np.testing.assert_allclose(found, gf.grad(plain)(table).numpy(), precision, precision)


def test_branches_may_see_one_tensor_as_a_regions_argument_and_from_outside():
    def f(x):
        def region(argument):
            return gf.cond(x[0] > 0, lambda: gf.expand(x * 2, argument.shape), lambda: argument)

        return gf.compiler.nested_compile_region(region)(x)

    compiled = gf.compile(f, dynamic=True, fullgraph=True)
    assert [compiled(gf.full((3,), x)).tolist() for x in (1, -1)] == [[2] * 3, [-1] * 3]


def test_a_table_that_no_step_looks_up_has_a_gradient_of_zero():
    def step(total, table):
        return total + gf.sqrt(table)[(total > 0).to(gf.int64)]

    def scanning(table):
        return gf.scan(lambda total, _: (step(total, table), None), gf.zeros(()), length=0)[0]

    def waiting(table):
        return gf.while_loop(lambda x: x > 1, lambda x: step(x, table), gf.zeros(()))

    for f in (scanning, waiting):
        assert gf.grad(f)(gf.zeros(3)).tolist() == [0, 0, 0]


@pytest.mark.parametrize("way", [lambda f: f, gf.compile])
def test_gradients_pass_through_branches_within_branches(way):
    i = gf.tensor(2)

    def f(cond, a, b, s):
        def inner():
            t = gf.index_put(a, (i,), 1.0)
            t, u = cond(s > 1, lambda: (t, s / 2), lambda: (t, gf.sin(s * b[i].sum())))
            t, u = cond(i > 0, lambda: (t * 2, gf.sin(u * t[i + 1].sum())), lambda: (t, u))
            return t.sum() + gf.sin(u + t[:, (t[0, 0] > 0).to(gf.int64)].sum())

        return cond(s < 5, inner, lambda: s)

    def plain(holds, if_true, if_false):
        return if_true() if holds else if_false()

    arguments = (normal(12, 12), normal(13, 12), gf.tensor(0.5, dtype=gf.float64))
    found = way(gf.grad(lambda *xs: f(gf.cond, *xs), (0, 1, 2)))(*arguments)
    expected = gf.grad(lambda *xs: f(plain, *xs), (0, 1, 2))(*arguments)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-12, 1e-13)


def test_the_gradient_of_a_batch_of_adaptive_solvers_is_the_batch_of_their_gradients():
    def solve(y):
        def step(state):
            t, h, y = state
            new = y - h * y * y
            is_good = gf.amax(gf.abs(new - y)) < 0.1
            return gf.cond(is_good, lambda: (t + h, h * 1.5, new), lambda: (t, h / 2, y))

        zero = gf.zeros((), dtype=gf.float64)
        return gf.while_loop(lambda state: state[0] < 1, step, (zero, zero + 0.5, y))[2].sum()

    starts = normal(4, 3).abs()
    expected = gf.stack([gf.grad(solve)(starts[i]) for i in range(4)]).numpy()
    found = gf.grad(lambda ys: gf.vmap(solve)(ys).sum())(starts)
    np.testing.assert_allclose(found.numpy(), expected, 1e-12)


@pytest.mark.parametrize("dtype", [gf.float16, gf.bfloat16])
def test_a_row_is_added_to_a_16_bit_table_in_place(dtype):
    def f(table):
        return scanned(lambda t, i: gf.index_put(t, (i % 3,), 0.5, accumulate=True), table)

    small, large = (bytes_in_loops(f, gf.ones(n, WIDTH, dtype=dtype)) for n in (200, 20_000))
    assert 0 < large <= small
    assert gf.compile(f)(gf.ones(200, WIDTH, dtype=dtype))[:4, 0].tolist() == [2.5, 3, 3, 1]


@pytest.mark.parametrize("count", [1000, 40_001])
def test_updates_keep_the_sign_of_a_zero_that_they_do_not_reach(count):
    found = gf.index_add(-gf.zeros(3), 0, gf.zeros(count, dtype=gf.int64), gf.ones(count))
    assert np.signbit(found.numpy()).tolist() == [False, True, True]
    assert found[0].item() == count


def test_unrolled_lookups_and_updates_touch_the_table_a_few_times_in_all():
    table, rows = normal(20_000, WIDTH), gf.arange(40)
    whole = table.numel() * 8
    lookups = gf.grad(lambda t, r: sum(gf.sin(t[r[i], r[i] % 4]) for i in range(40)))
    for f in (lookups, lambda t, _: unrolled(put, t)):
        assert sum(k.bytes > whole / 2 for k in kernels(f, table, rows)) == 1

    class Tables(gf.Observer):
        count = 0

        def on_op_end(self, trace):
            Tables.count += trace.name == "scatter_add"

    with gf.ExecutionContext() as context:
        context.observers.add(Tables())
        found = lookups(table, rows)
    assert Tables.count == 1
    np.testing.assert_allclose(found.numpy(), gf.compile(lookups)(table, rows).numpy(), 1e-14)


def test_rows_of_variables_are_written_in_place_and_not_at_all_by_a_call_that_raises():
    keys, values = gf.Variable(gf.zeros(50_000, WIDTH)), gf.Variable(gf.zeros(50_000, WIDTH))

    @gf.compile
    def write(i, j, row):
        old = keys.value()[i]
        keys.assign(gf.index_put(keys, (i,), row))
        flat = gf.index_add(values.value().reshape(-1), 0, j, row)
        values.assign(flat.reshape(50_000, WIDTH))
        return old * 2

    row, places = gf.ones(WIDTH), gf.arange(WIDTH)
    assert peak_bytes(write, gf.tensor(3), places, row) < 10_000
    assert write(gf.tensor(3), places, row).tolist() == [2] * WIDTH
    with pytest.raises(gf.IndexError):
        write(gf.tensor(4), places + 10**7, row)
    assert keys.value().sum().item() == WIDTH
    assert values.value().sum().item() == 3 * WIDTH


def test_a_carry_that_never_changes_is_neither_copied_nor_stacked():
    def f(xs, weights):
        def step(carry, x):
            return (gf.tanh(carry[0] + x * carry[1][0]), carry[1]), None

        return gf.scan(step, (xs[0], weights), xs)[0][0]

    xs, weights = normal(100), normal(50_000)
    assert bytes_in_loops(gf.grad(f, (0, 1)), xs, weights) < 100 * 1000
    assert peak_bytes(gf.compile(gf.grad(f, (0, 1))), xs, weights) < 3 * 8 * 50_000


def square_root(x, max_steps=None):
    return gf.while_loop(
        lambda r: gf.abs(r * r - x) > 1e-13 * x, lambda r: (r + x / r) / 2, x, max_steps=max_steps
    )


@pytest.mark.parametrize("max_steps", [None, 10**9])
def test_a_while_loop_and_its_gradient_take_only_the_steps_that_it_needs(max_steps):
    x = gf.tensor(4.0, dtype=gf.float64)
    first = gf.grad(lambda x: square_root(x, max_steps))
    assert 4 < max(k.launches for k in kernels(first, x)) < 10
    assert peak_bytes(gf.compile(first), x) < 10_000
    assert first(x).item() == pytest.approx(1 / 4)
    assert gf.compile(gf.grad(first))(x).item() == pytest.approx(-1 / 32)
    assert gf.grad(gf.grad(first))(x).item() == pytest.approx(3 / 256)
    assert gf.jacfwd(first)(x).item() == pytest.approx(-1 / 32)


def test_a_while_loop_in_an_untaken_branch_adds_nothing_to_a_shared_gradient():
    def f(scale, xs):
        def root(x):
            return gf.cond(x > 0, lambda: square_root(scale * x), lambda: x)

        return gf.vmap(root)(xs).sum()

    xs = gf.tensor([-1.0, 4, 900, -3], dtype=gf.float64)
    for way in (gf.grad(f), gf.compile(gf.grad(f))):
        assert way(gf.tensor(1.0, dtype=gf.float64), xs).item() == pytest.approx((2 + 30) / 2)


def test_only_fixed_memory_needs_a_bound(tmp_path):
    x = gf.tensor(4.0, dtype=gf.float64)
    gf.export_program(gf.grad(lambda x: square_root(x, 20)), (x,)).save(tmp_path / "slope.gfp")
    assert gf.load_program(tmp_path / "slope.gfp")(x).item() == pytest.approx(1 / 4)
    with pytest.raises(gf.AutodiffError, match="needs a while_loop with max_steps"):
        gf.export_program(gf.grad(square_root), (x,)).save(tmp_path / "none.gfp")


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("steps", [0, 1, 7, 16, 2500])
def test_a_scan_with_checkpoints_gives_the_same_in_the_root_of_the_memory(steps, reverse):
    def f(checkpoint):
        def loss(w, xs):
            def step(h, x):
                h = gf.tanh(h * w + x + gf.rand((), dtype=gf.float64))
                return h, h.sum()

            last, sums = gf.scan(step, w, xs, reverse=reverse, checkpoint=checkpoint)
            return last.sum() + (sums * xs).sum()

        return gf.compile(gf.grad(loss, (0, 1)))

    arguments, results = (normal(500), normal(steps)), []
    for checkpoint in (False, True):
        gf.manual_seed(0)
        results.append(np.concatenate([x.numpy() for x in f(checkpoint)(*arguments)]))
    np.testing.assert_allclose(*results, 1e-10, 1e-12)
    if steps == 2500:
        assert peak_bytes(f(True), *arguments) < peak_bytes(f(False), *arguments) / 12


def test_checkpoints_save_memory_for_a_length_that_was_short_at_first():
    def loss(xs):
        step = lambda h, x: (gf.sin(h + x), None)  # noqa: E731
        return gf.scan(step, gf.ones(500, dtype=gf.float64), xs, checkpoint=True)[0].sum()

    gradient = gf.compile(gf.grad(loss), dynamic=True)
    for steps in (4, 10_000):
        xs = normal(steps)
        np.testing.assert_allclose(gradient(xs).numpy(), gf.grad(loss)(xs).numpy(), 1e-10, 1e-13)
    assert gradient.stats().captures == 1
    assert gradient.stats().arena_bytes < 400 * 500 * 8


def test_forward_mode_and_custom_rules_run_a_loop_once():
    def loop(p):
        return gf.scan(lambda x, _: (gf.sin(x) + p, None), p, length=30)[0]

    custom = gf.custom_jvp(loop)
    custom.defjvp(lambda primals, tangents: (loop(*primals), tangents[0] * loop(*primals)))
    p = gf.tensor(0.3, dtype=gf.float64)
    for f in (lambda p: gf.jvp(loop, (p,), (gf.ones_like(p),)), gf.value_and_grad(custom)):
        assert gf.compile(f).explain(p).graph.count("scan") == 1
        assert [x.item() for x in gf.compile(f)(p)] == pytest.approx([x.item() for x in f(p)])


@pytest.mark.parametrize("way", [lambda f: f, gf.compile])
def test_what_a_batch_shares_has_one_gradient(way):
    table = gf.ones(5000, 64)
    lookups = gf.grad(lambda t, rows: gf.vmap(lambda i: gf.tanh(t[i]))(rows).sum())
    assert peak_bytes(way(lookups), table, gf.arange(128)) < 3 * 4 * table.numel()
    weights = gf.ones(3, 256, 256)
    products = gf.grad(lambda w, x: gf.tanh(w @ x).sum())
    assert peak_bytes(way(products), weights, gf.ones(32, 3, 256, 2)) < 4 * 4 * weights.numel()


def test_einsum_multiplies_the_cheapest_pair_first():
    x, w = normal(2000, 50), normal(2000)
    assert peak_bytes(gf.einsum, "ni,nj,n->ij", x, x, w) < 3 * 8 * x.numel()
    expected = x.numpy().T @ (x.numpy() * w.numpy()[:, None])
    np.testing.assert_allclose(gf.einsum("ni,nj,n->ij", x, x, w).numpy(), expected, 0, 1e-11)


@pytest.mark.parametrize("way", [lambda f: f, gf.compile])
def test_another_number_of_parts_needs_no_new_code(way):
    parts, stack = [gf.tensor(float(i)) for i in range(203)], way(lambda xs: gf.stack(xs))
    stack(parts[:200])
    before = gf.ExecutionContext.memory_info().code_bytes
    for count in (201, 202, 203):
        assert stack(parts[:count]).tolist() == list(range(count))
    assert gf.ExecutionContext.memory_info().code_bytes == before


def test_bytes_are_not_widened_in_memory():
    x = gf.full((1 << 20,), 255, dtype=gf.uint8)
    rows, one = gf.tensor([5]), gf.ones(1, dtype=gf.uint8)
    for f, sample in (
        (lambda: x.reshape(-1, 8).sum(0), 255 << 17),
        (lambda: gf.index_put(x, (5,), 9), 9),
        (lambda: gf.index_add(x, 0, rows, one), 0),
    ):
        assert peak_bytes(f) < 2 * x.numel()
        assert f()[5].item() == sample


@pytest.mark.parametrize("width", [1, 3])
def test_many_updates_add_up_to_the_same_bits_on_any_number_of_threads(width):
    random = np.random.default_rng(0)
    rows, values = random.integers(0, 100, 200_003), random.standard_normal((200_003, width))
    expected = np.ones((100, width))
    np.add.at(expected, rows, values)
    before, results = gf.get_num_threads(), []
    try:
        for threads in (1, 3):
            gf.set_num_threads(threads)
            table = gf.ones(100, width, dtype=gf.float64)
            results.append(gf.index_add(table, 0, gf.tensor(rows), gf.tensor(values)).numpy())
    finally:
        gf.set_num_threads(before)
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], expected, 0, 1e-11)


def test_explain_and_the_profiler_look_inside_loops():
    def f(w, xs):
        def step(h, x):
            return gf.cond(x > 0, lambda: gf.tanh(h @ w), lambda: h), None

        return gf.scan(step, w, xs)[0]

    w, xs = normal(20, 20), gf.arange(100) % 4
    (product,) = [k for k in kernels(f, w, xs) if "tanh" in k.operations]
    assert product.operations == ["scan: cond: matmul", "tanh"]
    assert (product.launches, product.flops) == (75, 75 * (2 * 20**3 + 20**2))
    profiler, compiled = gf.Profiler(), gf.compile(f)
    with gf.ExecutionContext() as context:
        context.observers.add(profiler)
        compiled(w, xs)
    assert "scan: cond: matmul, tanh" in profiler.table()
