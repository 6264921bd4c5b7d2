import copy
import pickle
import threading

import numpy as np
import pytest
from manual import PAGES, run_python_blocks
from on_gpu import DRIVER, IS_EMULATED, assert_follows_the_cpu, assert_same, emulated, output_of

import gradfuse as gf
from gradfuse import nn


def test_a_tensor_says_where_it_is(gpu):
    x = gf.tensor([[1.0, 2], [3, 4]], device="cuda")
    assert x.device == gpu == "cuda:0" != gf.cpu
    assert x.to(gf.cpu).device == x.cpu().device == gf.cpu
    assert repr(x[0]) == "tensor([1. 2.], dtype=float32, device='cuda:0')"
    assert (x.T.flip(0).tolist(), x[1, 0].item(), bool(x.all())) == ([[2, 4], [1, 3]], 3, True)
    assert gf.ones(2).to(x).device == gf.zeros_like(x).device == gf.rand_like(x).device == gpu
    assert gf.zeros_like(x, device="cpu").device == gf.cpu
    for same in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert_same(same, x)
    with pytest.raises(gf.Error, match=r"float32\[2, 2\] on cuda:0. Move it first"):
        x.numpy()


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:x", "cuda:-1", "cuda:999", ""])
def test_a_bad_name_of_a_device_is_refused(name):
    with pytest.raises(gf.Error, match="must be|does not exist"):
        gf.zeros(2, device=name)


@pytest.mark.parametrize(
    "mix",
    [
        gf.add,
        lambda a, b: gf.concat([b, a]),
        lambda a, b: gf.layer_norm(a, 3, weight=b),
        gf.compile(gf.add),
        lambda a, b: gf.compile(lambda a: a + b)(a),
        lambda a, b: gf.compile(lambda b: a + b)(b),
        lambda a, b: gf.vmap(lambda a: a + b)(a),
        lambda a, b: gf.grad(lambda a: (a * b).sum())(a),
    ],
)
def test_mixing_devices_names_both(mix, gpu):
    with pytest.raises(gf.Error, match=r"float32\[3?\] on cuda:0 and float32\[3\] on cpu"):
        mix(gf.ones(3, device=gpu), gf.ones(3))


def test_single_numbers_and_indices_may_stay_on_the_cpu(gpu):
    x, two = gf.arange(3, device=gpu), gf.tensor(2)
    assert (x * two)[[2, 0]].tolist() == gf.compile(gf.mul)(x, two)[gf.tensor([2, 0])].tolist()
    assert gf.broadcast_tensors([x, two])[1].device == gpu
    assert two.device == gf.cpu


def test_a_compiled_function_follows_its_tensors(gpu):
    f = gf.compile(
        lambda x: (x + gf.arange(3) + gf.ones(3, device=x.device), gf.zeros(2)), fullgraph=True
    )
    for device in (gf.cpu, gpu, gf.cpu):
        results = f(gf.ones(3, device=device))
        assert [(y.device, y.tolist()) for y in results] == [(device, [2, 3, 4]), (device, [0, 0])]
    assert gf.compile(lambda: gf.randn(3, device=gpu), fullgraph=True)().device == gpu


def test_a_compiled_function_that_moves_a_tensor_runs_eagerly(gpu):
    def there_and_back(x):
        return (x.to(gpu) * 2).cpu() + x

    with pytest.warns(RuntimeWarning, match="both cuda:0 and cpu"):
        assert gf.compile(there_and_back)(gf.ones(2)).tolist() == [3, 3]
    with pytest.raises(gf.Error, match="one graph"):
        gf.compile(there_and_back, fullgraph=True)(gf.ones(2))


def test_a_gradient_is_where_its_source_is(gpu):
    def loss(a, b, unused):
        return (a.to(gpu) * b).square().cpu().sum() + a.sum()

    found = gf.grad(loss, (0, 1, 2))(gf.ones(2), gf.ones(2, device=gpu), gf.ones(1, device=gpu))
    assert [(x.device, x.tolist()) for x in found] == [(gf.cpu, [3, 3]), (gpu, [2, 2]), (gpu, [0])]


def opaque_square(x):
    return gf.compiler.disable(lambda x: gf.tensor(x.cpu().numpy() ** 2))(x + 1) + x


@pytest.mark.parametrize(
    "function",
    [
        gf.jacfwd(gf.sin),
        gf.jacrev(lambda x: gf.softmax(x, 0)),
        gf.hessian(lambda x: x.prod()),
        lambda x: gf.jvp(gf.exp, (x,), (x,)),
        lambda x: gf.vjp(gf.tanh, x)[1](x),
        gf.vmap(gf.grad(gf.erf)),
        gf.grad(lambda x: gf.checkpoint(gf.cos)(x).sum()),
        gf.grad(lambda x: gf.compile(gf.sigmoid)(x).sum()),
        gf.grad(lambda x: gf.compiler.nested_compile_region(gf.sin)(x).sum()),
        gf.grad(lambda x: gf.solvers.root(lambda y: y**3 + y - x, x).sum()),
        gf.grad(lambda x: gf.solvers.cg(lambda y: (2 + x * x) * y, x).sum()),
        gf.grad(lambda x: gf.solvers.odeint(lambda t, y: -y, x, [0, 1]).sum()),
        gf.grad(lambda x: gf.fft.fft(x).abs().sum()),
    ],
)
def test_transforms(function):
    assert_follows_the_cpu(function, gf.rand(4, dtype=gf.float64), tolerance=1e-7)


def test_an_opaque_function_gets_tensors_on_the_gpu(gpu):
    x = gf.rand(4)
    assert_same(gf.compile(opaque_square)(x.to(gpu)), opaque_square(x))


def test_sparse_derivatives_and_finite_differences(gpu):
    def f(x):
        return x[1:] * gf.sin(x[:-1])

    x = gf.rand(9, dtype=gf.float64)
    found = gf.sparse.jacobian(f, x.to(gpu))(x.to(gpu))
    assert_same(found.to_dense(), gf.jacfwd(f)(x), 1e-14)
    gf.check_grads(f, (x.to(gpu),), order=2)


def test_a_seed_gives_the_draws_of_the_cpu(gpu):
    def draws(device):
        gf.manual_seed(3)
        x = gf.rand(1000, device=device)
        return x, gf.randint(9, (50,), device=device), gf.randperm(70, device=device), gf.dropout(x)

    assert_same(draws(gpu), draws(gf.cpu))


class Network(nn.Module):
    def __init__(self):
        self.words, self.recurrent = nn.Embedding(9, 4), nn.LSTM(4, 4, batch_first=True)
        self.attention, self.norm = nn.MultiheadAttention(4, 2, batch_first=True), nn.BatchNorm1d(4)

    def forward(self, words):
        x = self.recurrent(self.words(words))[0]
        return self.norm(self.attention(x, x, x, need_weights=True)[0].mean(1))


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize("kind", ["SGD", "Adam", "RMSprop", "Adagrad"])
def test_training_follows_the_cpu_and_its_checkpoint_loads_anywhere(kind, compiles, gpu, tmp_path):
    def start(device):
        gf.manual_seed(0)
        model = nn.cast(Network(), gf.float64).to(device)
        return model, getattr(gf.optim, kind)(model.parameters(), lr=0.01)

    def train(device):
        model, optimizer = start(device)

        def step(words):
            with gf.GradientTape() as tape:
                loss = gf.cross_entropy(model(words), words[:, 0] % 4)
            optimizer.step(tape.gradient(loss, model.parameters()))
            return loss

        batches = gf.io.Batches(gf.randint(9, (12, 3), device=device), 4)
        return (
            [*map(gf.compile(step, fullgraph=True) if compiles else step, batches)],
            model,
            optimizer,
        )

    found, *state = train(gpu)
    assert_same(found, train(gf.cpu)[0], 1e-7)
    gf.io.save(tmp_path / "state", state)
    for device in (gf.cpu, gpu):
        again = list(start(device))
        gf.io.load_into(again, tmp_path / "state")
        assert again[0].words.weight.device == device
        assert_same(gf.state_dict(state), gf.state_dict(again))


def test_lbfgs(gpu):
    w = gf.Variable(gf.zeros(3, device=gpu))
    gf.optim.LBFGS([w]).step(lambda: (w - 2).square().sum())
    np.testing.assert_allclose(w.tolist(), 2, 1e-5)


def test_loaders_take_a_device(gpu, tmp_path):
    x = gf.randn(3, 4, device=gpu).T
    gf.io.save_npy(tmp_path / "x.npy", x)
    gf.io.save_npz(tmp_path / "x.npz", {"x": x})
    gf.io.save(tmp_path / "x", {"x": x})
    assert_same(gf.io.load_npy(tmp_path / "x.npy", device=gpu), x)
    assert_same(gf.io.load_npz(tmp_path / "x.npz", device=gpu), x)
    assert_same(gf.io.load_safetensors(tmp_path / "x", device=gpu), x)


def test_a_program_that_is_exported_from_a_gpu_runs_anywhere(gpu, tmp_path):
    layer, x = nn.Linear(4, 3).to(gpu), gf.randn(2, 4, device=gpu)
    gf.export_program(layer, x).save(tmp_path / "layer.gfp")
    loaded = gf.load_program(tmp_path / "layer.gfp")
    assert_same(layer(x), loaded(x.cpu()), 1e-6)
    assert_same(gf.load_program(tmp_path / "layer.gfp", device=gpu)(x), loaded(x.cpu()), 1e-6)


def test_a_call_that_raises_changes_no_variable(gpu):
    table = gf.Variable(gf.zeros(300, 100, device=gpu))

    @gf.compile
    def count(index):
        table.assign(gf.index_put(table + 1, (index,), 5.0))

    count(gf.tensor([1], device=gpu))
    with pytest.raises(gf.IndexError, match="but got 300"):
        count(gf.tensor([2, 300], device=gpu))
    assert table.sum().item() == 300 * 100 + 4 * 100


def test_a_large_variable_is_updated_in_place(gpu):
    w = gf.Variable(gf.zeros(1 << 16, device=gpu))
    step = gf.compile(lambda: w.assign(w + 1))
    gf.ExecutionContext.collect_garbage()
    for _ in range(3):
        step()
    assert gf.ExecutionContext.memory_info().gpu_cached_bytes < 1 << 18
    assert w.amin().item() == 3


def test_memory_is_counted_reused_and_given_back(gpu):
    info = gf.ExecutionContext.memory_info
    gf.ExecutionContext.collect_garbage()
    live = info().gpu_live_bytes
    for _ in range(3):
        x = gf.tensor(np.zeros(1 << 20, np.uint8), device=gpu)
        assert (info().gpu_live_bytes - live, info().gpu_cached_bytes) == (1 << 20, 0)
        del x
    assert gf.ExecutionContext.collect_garbage() >= 1 << 20
    assert info().gpu_cached_bytes == 0


def test_exhausted_memory_is_an_error_that_passes(gpu):
    with pytest.raises(gf.Error, match="out of memory on cuda:0"):
        gf.zeros(1 << 42, device=gpu)
    assert gf.ones(3, device=gpu).sum().item() == 3


def test_the_profiler_and_the_check_backend(gpu):
    def f(x):
        return gf.vmap(lambda row: gf.scan(lambda s, y: (s * y + 1, s), row[0], row)[1])(
            gf.softmax(x @ x, -1)
        )

    x = gf.randn(20, 20)
    assert_same(gf.compile(f, backend="check")(x.to(gpu)), f(x), 1e-5)
    profiler = gf.Profiler()
    with gf.ExecutionContext() as context:
        context.observers.add(profiler)
        gf.compile(f)(x.to(gpu))
    assert "matmul" in profiler.table()
    assert "lanes: scan" in profiler.table()


def test_threads_share_a_gpu(gpu):
    step, totals = gf.compile(lambda x: gf.softmax(x, 0).cumsum(0)[-1] + x[0]), {}

    def work(i):
        totals[i] = sum(step(gf.full(100, float(i), device=gpu)).item() for _ in range(20))

    threads = [threading.Thread(target=work, args=(i,)) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == pytest.approx({i: 20 * (i + 1) for i in range(4)})


class Lent:
    """Another library's array, which notes the streams that it is told of."""

    def __init__(self, x):
        self.x, self.streams, self.__dlpack_device__ = x, [], x.__dlpack_device__

    def __dlpack__(self, stream=None, **options):
        self.streams.append(stream)
        return self.x.__dlpack__(stream=stream, **options)


def test_dlpack_shares_memory_and_names_the_stream(gpu):
    x = gf.randn(3, 4, device=gpu).T
    lent, live = Lent(x), gf.ExecutionContext.memory_info().gpu_live_bytes
    shared = gf.from_dlpack(lent)
    assert gf.ExecutionContext.memory_info().gpu_live_bytes == live
    assert (x.__dlpack_device__(), lent.streams[-1]) == ((2, 0), 1)
    assert_same(shared + 1, x + 1)
    assert_same(gf.Variable(shared).value(), x)
    np.testing.assert_array_equal(np.from_dlpack(x, device="cpu"), x.tolist())
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=0)


@emulated
def test_dlpack_makes_another_stream_wait(gpu):
    x, before = gf.ones(3, device=gpu), DRIVER.emulated_waits_of_streams()
    for stream in (None, 1, -1, 2, 12345):
        x.__dlpack__(stream=stream)
    assert DRIVER.emulated_waits_of_streams() == before + 2


@pytest.mark.skipif(IS_EMULATED, reason="PyTorch needs a real GPU")
def test_dlpack_with_pytorch_on_a_stream_of_its_own(gpu):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        theirs = torch.ones(4096, 4096, device="cuda")
        ours = gf.from_dlpack(theirs @ theirs)
        assert torch.from_dlpack(ours @ ours).min().item() == 4096**3


def test_a_forked_child_gets_an_error():
    code = """
import os
x = gf.ones(3, device="cuda")
if os.fork() == 0:
    print(gf.cuda_device_count())
    x + x
os.wait()
print("the parent has", x.sum().item())
"""
    printed = output_of(code)
    assert printed.startswith("0\nadd: cuda:0 cannot be used in a forked child")
    assert printed.endswith("the parent has 3.0\n")


@emulated
@pytest.mark.parametrize(
    ("machine", "count", "message"),
    [
        ({"EMULATED_CUDA_VERSION": "10020"}, 0, "must support CUDA 11.0, but supports 10.2"),
        ({"EMULATED_CUDA_DEVICES": "0"}, 0, "no CUDA-capable device is detected"),
        ({"EMULATED_CUDA_CAPABILITY": "75"}, 1, "must be sm_80 (Ampere) or newer, but is sm_75"),
    ],
)
def test_a_machine_that_will_not_do_is_named(machine, count, message):
    printed = output_of("print(gf.cuda_device_count()); gf.cuda()", **machine)
    assert printed.startswith(f"{count}\n")
    assert message in printed


@emulated
def test_two_gpus():
    code = """
a = gf.ones(2, device="cuda:0")
b = (a + a).to("cuda:1")
print((b + b).device, (b + b).tolist())
a + b
"""
    printed = output_of(code, EMULATED_CUDA_DEVICES="2")
    assert printed.startswith("cuda:1 [4.0, 4.0]")
    assert "on cuda:0 and float32[2] on cuda:1" in printed


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python_blocks(next(page for page in PAGES if page.name == "gpu.md"), {"gf": gf})


def test_what_is_made_from_a_tensor_is_on_its_device(gpu):
    x = gf.tensor([3.0, 1.0, 3.0], device=gpu)
    made = x.new_zeros(2), x.new_ones(2), x.new_full((2,), 5), *gf.array_api.unique_all(x)
    assert {each.device for each in made} == {gpu}
    assert nn.Linear(2, 2).cuda().weight.device == gpu
    assert nn.Linear(2, 2).cuda().cpu().weight.device == gf.cpu


def test_an_exported_program_has_its_constants_where_its_arguments_are(gpu):
    x = gf.arange(6.0, device=gpu)
    program = gf.export_program(lambda x: x[[0, 2]], gf.compiler.mark_dynamic(x, 0))
    assert program(x).tolist() == [0, 2]
    assert {weight.device for weight in program.weights().values()} == {gpu}


def test_a_producer_of_dlpack_need_not_know_versions(gpu):
    x = gf.arange(3, device=gpu)

    class Old:
        __dlpack_device__ = x.__dlpack_device__

        def __dlpack__(self, stream=None):
            return x.__dlpack__(stream=stream)

    assert_same(gf.from_dlpack(Old()), x.cpu())


def test_an_optimiser_follows_each_parameter(gpu):
    weights = [gf.Variable(gf.ones(2, device=device)) for device in (gpu, "cpu")]
    adam = gf.optim.Adam(weights, lr=0.5)
    adam.step([gf.ones_like(weight) for weight in weights])
    assert [weight.tolist() for weight in weights] == [pytest.approx([0.5, 0.5])] * 2
    with pytest.raises(gf.Error, match="gradient 1 is on cuda:0, but its parameter is on cpu"):
        adam.step([gf.ones(2, device=gpu)] * 2)
