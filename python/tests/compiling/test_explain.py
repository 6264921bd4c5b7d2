import gradfuse as gf


def test_a_report_has_kernels_with_their_work_and_the_guards():
    f = gf.compile(lambda x, w, k: gf.softmax(gf.relu(x @ w) * k, 1), dynamic=True, name="layer")
    report = f.explain(gf.ones(8, 16), gf.ones(16, 32), 2)
    first, second = report.kernels
    assert (first.operations[0], second.operations[-1]) == ("matmul", "softmax")
    assert first.flops + second.flops == 8 * 32 * (2 * 16 + 2 + 5) + 8
    assert (first.bytes, second.bytes) == (4 * (8 * 16 + 16 * 32 + 8 * 32), 4 * 2 * 8 * 32)
    assert first.seconds > 0
    assert "argument 2 is 2" in report.guards
    assert any(" == " in guard for guard in report.guards)
    assert "= contract %0, %1" in report.graph
    assert report.graphviz.count("subgraph cluster_") == 2
    assert str(report).startswith("layer\n\nKernels\n")
    f(gf.ones(3, 4), gf.ones(4, 5), 2)
    assert f.stats().captures == 1


def test_it_assigns_nothing_and_takes_no_draws():
    v = gf.Variable(0.0)
    f = gf.compile(lambda: v.assign(v + gf.rand(())))
    gf.manual_seed(1)
    assert f.explain().kernels
    f()
    gf.manual_seed(1)
    assert v.item() == gf.rand(()).item()


def test_it_says_why_a_call_runs_eagerly():
    report = gf.compile(lambda x: x * x.sum().item()).explain(gf.ones(2))
    assert ("reads the value" in report.fallback, report.kernels) == (True, [])
    limited = gf.compile(gf.sum, recompile_limit=1)
    limited(gf.ones(2, 2), 0)
    assert "argument 1 is 1, and was 0" in limited.explain(gf.ones(2, 2), 1).fallback


def test_a_name_stays_text_in_the_picture():
    picture = gf.compile(gf.sin, name='a"]; b -> c\\N\n&lt;').explain(gf.ones(2)).graphviz
    assert r'label="a\"]; b -> c\\N\n&amp;lt;";' in picture


def test_it_undoes_what_a_disabled_function_assigns():
    calls = gf.Variable(gf.zeros(()))

    @gf.compiler.disable
    def count(x):
        calls.assign(calls + 1)
        return x

    f = gf.compile(lambda x: count(x) * 2)
    f.explain(gf.ones(3))
    assert calls.item() == 0
    f(gf.ones(3))
    assert calls.item() == 1
