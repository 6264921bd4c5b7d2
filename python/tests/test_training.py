from pathlib import Path

import pytest

import gradfuse as gf

DATA = Path("/usr/share/datasets/fashion-mnist")


class Mlp(gf.nn.Module):
    def __init__(self):
        self.hidden = gf.nn.Linear(784, 256)
        self.out = gf.nn.Linear(256, 10)

    def forward(self, images):
        return self.out(gf.relu(self.hidden(images.flatten(1) / 255)))


def load(part):
    return [
        gf.io.load_idx(DATA / f"{part}-{name}-ubyte.gz") for name in ("images-idx3", "labels-idx1")
    ]


def train_fashion_mnist(backend=None):
    """Returns the test accuracy after two epochs, and the number of captures."""
    gf.manual_seed(0)
    model = Mlp()
    adam = gf.optim.Adam(gf.parameters(model), lr=1e-3)

    @gf.compile(backend=backend, fullgraph=True)
    def step(images, labels):
        with gf.GradientTape() as tape:
            loss = gf.cross_entropy(model(images), labels)
        adam.step(tape.gradient(loss, adam.parameters()))

    training = load("train")
    for _ in range(2):
        for images, labels in gf.io.Batches(training, 128, drop_last=True):
            step(images, labels)
    images, labels = load("t10k")
    return (model(images).argmax(1) == labels).mean(dtype=gf.float32).item(), step.stats().captures


def test_fashion_mnist_is_learned_with_one_capture():
    accuracy, captures = train_fashion_mnist()
    assert accuracy > 0.84 and captures == 1


def test_a_model_and_its_optimizer_are_trees():
    layer = gf.nn.Linear(2, 1, bias=False)
    layer.weight.assign(gf.zeros((1, 2)))
    assert [name for name, _ in gf.named_parameters(layer)] == ["weight"]

    @gf.compile
    def step(model, sgd, x):
        sgd.step(gf.grad(lambda m: m(x).sum())(model))

    sgd = gf.optim.SGD(gf.parameters(layer), lr=1, momentum=0.5)
    step(layer, sgd, gf.tensor([2.0, 4.0]))
    sgd.lr().assign(2)
    step(layer, sgd, gf.tensor([2.0, 4.0]))
    assert (layer.weight.tolist(), step.stats().captures) == ([[-8, -16]], 1)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(gf.FormatError, match="absent.idx cannot be opened"):
        gf.io.load_idx(tmp_path / "absent.idx")


def test_dropout_and_batch_norm_follow_the_phase():
    mean, variance = gf.Variable(gf.zeros(1)), gf.Variable(gf.ones(1))

    @gf.compile(fullgraph=True)
    def layer(x):
        return gf.dropout(gf.batch_norm(x, mean, variance, momentum=1, eps=0), 1)

    x = gf.tensor([[1.0], [3.0], [5.0]])
    evaluating = gf.PhaseScope(gf.Phase.Eval)
    assert layer(x).tolist() == [[0], [0], [0]]
    with pytest.raises(KeyError), evaluating, evaluating:
        assert layer(x).tolist() == [[-1], [0], [1]]
        raise KeyError
    assert gf.current_phase() == gf.Phase.Train


def test_clipping_passes_over_the_counters_in_a_modules_gradient():
    model = gf.nn.Sequential(gf.nn.Linear(3, 2), gf.nn.BatchNorm1d(2))
    gradient = gf.grad(lambda m: m(gf.randn(4, 3)).exp().sum())(model)
    clipped = gf.optim.clip_grad_norm(gradient, 0.01)
    assert gf.optim.grad_norm(clipped).item() == pytest.approx(0.01, 1e-3)
