"""`torch.compile(backend="gradfuse")`, through the entry point, beside eager PyTorch."""

import copy
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


@pytest.fixture(autouse=True)
def fresh(caplog):
    torch.manual_seed(0)
    torch.compiler.reset()
    with warnings.catch_warnings():
        for kind in (DeprecationWarning, FutureWarning):
            warnings.simplefilter("ignore", kind)
        yield


def compiled(function, **options):
    return torch.compile(function, backend="gradfuse", **options)


def logged(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "gradfuse"]


def convolutional():
    layers = [
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
    ]
    layers += [
        nn.Conv2d(8, 8, 3, 2, groups=8),
        nn.GroupNorm(2, 8),
        nn.SiLU(),
        nn.AdaptiveAvgPool2d(1),
    ]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), nn.Linear(8, 10))
    return model, lambda step: torch.randn(4 + step % 3, 3, 16, 16)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 32, padding_idx=0)
        self.layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(32, 4, 64, p, "gelu", batch_first=True) for p in (0, 0.1))
        )
        self.out = nn.Linear(32, 10)

    def forward(self, tokens):
        return self.out(self.layers(self.embedding(tokens)).mean(1))


def transformer():
    return Transformer(), lambda step: torch.randint(50, (4 + step % 3, 6 + step % 5))


@pytest.mark.parametrize("architecture", [convolutional, transformer])
def test_twenty_steps_of_training_follow_eager(architecture, caplog):
    model, batch = architecture()
    twin = copy.deepcopy(model)
    histories = []
    for own, function in (
        (model, model),
        (twin, compiled(twin, dynamic=True, options={"fallback_random": True})),
    ):
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(own.parameters(), lr=0.05, momentum=0.9)
        histories.append([])
        for step in range(20):
            x = batch(step)
            loss = F.cross_entropy(function(x), torch.arange(len(x)))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            histories[-1].append(loss.item())
    assert_close(*histories, rtol=1e-3, atol=1e-4)
    assert_close(twin.state_dict(), model.state_dict(), rtol=1e-3, atol=1e-3)
    assert all("dropout" in line or "bernoulli" in line for line in logged(caplog))
    with torch.no_grad():
        assert_close(compiled(twin.eval())(x), twin(x), rtol=1e-4, atol=1e-5)


def test_dropout_follows_the_seed_and_its_gradient_follows_the_mask(caplog):
    drop, x = compiled(lambda x: F.dropout(x, 0.25)), torch.ones(10_000, requires_grad=True)
    torch.manual_seed(3)
    first, second = drop(x), drop(x)
    torch.manual_seed(3)
    assert torch.equal(drop(x), first)
    assert not torch.equal(first, second)
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.02)
    assert_close(torch.autograd.grad(first.sum(), x)[0], first.detach())
    assert not logged(caplog)


def test_a_checkpoint_with_dropout(caplog):
    def function(x):
        return checkpoint(lambda x: F.dropout(x * x, 0.5), x, use_reentrant=False)

    x = torch.full((1000,), 3.0, requires_grad=True)
    y = compiled(function, fullgraph=True)(x)
    assert_close(torch.autograd.grad(y.sum(), x)[0], y.detach() * 2 / 3)
    assert not logged(caplog)


def test_results_have_the_strides_and_the_sharing_of_eager():
    def function(x):
        y = (x + 1).transpose(0, 2)
        return y, y[1], x[:, 1], x * 2, x * 2, torch.ones(300), x.permute(1, 2, 0).sin()

    x = torch.randn(5, 6, 7)
    for _ in range(2):
        found, wanted = compiled(function)(x), function(x)
        assert_close(found, wanted, check_stride=True)
        assert found[2].untyped_storage().data_ptr() == x.data_ptr()
        for results in (found, wanted):
            for position in (0, 3, 5):
                results[position].mul_(3)
        assert_close(found, wanted)


def test_arguments_that_it_changes_and_integers_that_vary():
    def function(x, total, count):
        total.add_(x[:count].sum() * count)
        x[1::2] = 0
        return x.new_ones(count)

    fast = compiled(function, dynamic=True, fullgraph=True)
    for count in (3, 5, 2):
        given = [torch.randn(count + 4), torch.zeros(())]
        twins = copy.deepcopy(given)
        assert_close((fast(*given, count), given), (function(*twins, count), twins))


@torch.library.custom_op("oracle::scaled", mutates_args=())
def scaled(x: torch.Tensor, factor: int) -> torch.Tensor:
    return x * factor


scaled.register_fake(lambda x, factor: torch.empty_like(x))


def test_what_it_cannot_take_runs_in_pytorch_and_is_logged(caplog):
    def function(x):
        return torch.special.i1(x.sin()).sum() + scaled(x.detach(), len(x)).sum()

    fast = compiled(function, dynamic=True, fullgraph=True)
    for size in (3, 6, 4):
        x = torch.randn(size, requires_grad=True)
        found, wanted = fast(x), function(x)
        assert_close(
            (found, torch.autograd.grad(found, x)), (wanted, torch.autograd.grad(wanted, x))
        )
    assert "oracle.scaled.default runs in PyTorch: the table of operators lacks it" in logged(
        caplog
    )


def test_a_graph_that_it_cannot_take_runs_in_pytorch_and_is_logged(caplog):
    x = torch.randn(5)
    for function in (lambda x: x.to(torch.float8_e5m2).float(), lambda x: x[x > 0] * 2):
        caplog.clear()
        assert_close(compiled(function, fullgraph=True)(x), function(x))
        assert "a whole graph runs in PyTorch" in logged(caplog)[0]


def test_a_bad_index_raises():
    with pytest.raises(IndexError):
        compiled(lambda x, i: x[i] + 1)(torch.ones(3), torch.tensor([3]))
