import copy
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from manual import PAGES, blocks
from torch import nn

import gradfuse as gf

BATCH = [{0: torch.export.Dim("batch", max=100)}]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with warnings.catch_warnings():
        for kind in (DeprecationWarning, FutureWarning, UserWarning):
            warnings.simplefilter("ignore", kind)
        yield


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.layer, self.function = nn.Linear(3, 3), function

    def forward(self, *args, **kwargs):
        return self.function(self.layer, *args, **kwargs)


def assert_close(found, wanted):
    np.testing.assert_allclose(found.numpy(), wanted.detach().numpy(), 1e-4, 1e-5, strict=True)


def assert_gradients(module, x):
    ours = gf.from_torch(module, x)
    found = gf.compile(gf.grad(lambda own, x: gf.sum(own(x) ** 2)))(ours, gf.tensor(x)).state_dict()
    module(x).square().sum().backward()
    for name, parameter in module.named_parameters():
        assert_close(found[name], parameter.grad)


def test_compiled_second_derivatives():
    module = nn.Sequential(nn.Linear(3, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 1))
    ours = gf.from_torch(module, torch.randn(2, 3), BATCH)
    hessian = gf.compile(gf.hessian(lambda x: gf.sum(ours(x))), fullgraph=True)
    for x in (torch.randn(4, 3), torch.randn(1, 3)):
        assert_close(
            hessian(gf.tensor(x)), torch.autograd.functional.hessian(lambda x: module(x).sum(), x)
        )
    assert "not entered" in hessian.explain(gf.tensor(x)).check


def test_buffers_are_updated_and_the_mode_can_change():
    module = nn.Sequential(nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.ReLU())
    ours = gf.from_torch(module, torch.randn(3, 2, 9), BATCH)
    compiled = gf.compile(ours, fullgraph=True)
    for training in (True, True, False, True):
        x = torch.randn(5, 2, 9)
        assert_close(compiled.train(training)(gf.tensor(x)), module.train(training)(x))
        for name, value in module.state_dict().items():
            assert_close(ours.state_dict()[name], value)
    assert len(ours.parameters()) == 4


def test_dropout_draws_in_training_alone():
    ours = gf.from_torch(nn.Dropout(0.5), torch.ones(1000))
    assert 400 < gf.sum(ours(gf.ones(1000)) == 0).item() < 600
    assert gf.all(ours.eval()(gf.ones(1000)) == 1)


def test_ties_and_frozen_weights_stay():
    module = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))
    module[2].weight = module[0].weight
    assert_gradients(module, torch.randn(4, 3))
    module[0].bias.requires_grad = False
    ours = copy.deepcopy(gf.from_torch(module, torch.randn(4, 3)))
    assert [name for name, _ in ours.named_parameters()] == ["0.weight", "2.bias"]


def without_grad(layer, x):
    with torch.no_grad():
        scale = layer(x).norm()
    return layer(x) / scale


@pytest.mark.parametrize("function", [without_grad, lambda layer, x: layer(x) * layer(x).detach()])
def test_where_gradients_stop(function):
    assert_gradients(Applying(function), torch.randn(4, 3))


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.round()

    @staticmethod
    def backward(context, cotangent):
        return cotangent


def test_a_backward_of_its_own_is_not_silently_lost():
    module, x = Applying(lambda layer, x: StraightThrough.apply(layer(x))), torch.randn(4, 3)
    ours = gf.from_torch(module, x)
    assert_close(gf.compile(ours)(gf.tensor(x)), module(x))
    with pytest.raises(gf.AutodiffError, match="StraightThrough"):
        gf.grad(lambda x: gf.sum(ours(x)))(gf.tensor(x))


def test_trees_of_arguments_and_results():
    def function(layer, pair, *, scale, shift):
        return {"sum": layer(pair[0]) + pair[1] * scale, "rest": [shift, None]}

    module, pair, shift = Applying(function), [torch.randn(3), torch.randn(3)], torch.ones(2)
    ours = gf.from_torch(module, (pair,), kwargs={"scale": 2, "shift": shift})
    found = ours(pair, shift=shift, scale=2)
    assert_close(found["sum"], module(pair, scale=2, shift=shift)["sum"])
    assert found["rest"][1] is None
    with pytest.raises(gf.ShapeError, match="must be 2, as in the example"):
        ours(pair, shift=shift, scale=3)
    with pytest.raises(gf.ShapeError, match="needs the names"):
        ours(pair, scale=2)


def test_sizes_that_the_graph_was_not_made_for():
    ours = gf.from_torch(nn.Linear(3, 2), torch.ones(4, 3))
    with pytest.raises(gf.ShapeError, match="need dynamic_shapes"):
        ours(gf.ones(5, 3))
    with pytest.raises(gf.DTypeError, match="must be float32"):
        ours(gf.ones(4, 3, dtype=gf.float64))


@pytest.mark.parametrize(
    "function",
    [
        lambda layer, x: layer(F.pad(x, (0, 0, 0, 4 - x.shape[0] % 4)) if x.shape[0] % 4 else x),
        lambda layer, x: layer(x) * (2 if x.shape[0] > 1 else 3),
        lambda layer, x: layer(x).sum(1, keepdim=True).squeeze(),
    ],
)
def test_sizes_for_which_the_code_does_something_else(function):
    module = Applying(function)
    ours = gf.from_torch(module, torch.ones(8, 3), [({0: torch.export.Dim.AUTO},)])
    compiled = gf.compile(ours, dynamic=True, fullgraph=True)
    for size in (8, 6, 1, 12, 7):
        x = torch.randn(size, 3)
        assert_close(compiled(gf.tensor(x)), module(x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.binary_cross_entropy(x.sigmoid(), torch.ones(4)),
        lambda x: F.binary_cross_entropy_with_logits(x, torch.ones(4)),
        lambda x: F.cross_entropy(x[None], torch.tensor([0])),
        lambda x: F.smooth_l1_loss(x, x.detach(), beta=0),
        *(F.celu, F.selu, F.elu, F.logsigmoid, F.softplus, F.mish, F.softsign, torch.sinc),
    ],
)
def test_gradients_at_extremes(function):
    x = torch.tensor([0.0, 20, 100, -120], requires_grad=True)
    ours = gf.from_torch(Applying(lambda _, x: function(x).sum()), x.detach())
    assert_close(gf.grad(ours)(gf.tensor(x.detach())), *torch.autograd.grad(function(x).sum(), x))


def test_arguments_by_position_or_by_keyword():
    module, x = nn.Linear(3, 2), torch.randn(3)
    assert_close(gf.from_torch(module, x)(input=x), module(x))
    assert_close(gf.from_torch(module, (), kwargs={"input": x})(x), module(x))


def test_branches_and_sizes_that_depend_on_values():
    def function(layer, x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (layer(x),))
        return y[y > 0]

    module = Applying(function)
    ours = gf.from_torch(module, torch.ones(4, 3))
    for x in (torch.rand(4, 3), -torch.rand(4, 3)):
        assert_close(ours(x), module(x))


def test_one_message_names_all_that_is_not_supported():
    module = Applying(lambda layer, x: torch.special.airy_ai(x) + torch.special.bessel_j0(x))
    with pytest.raises(gf.Error, match=r"(?s)airy_ai.*bessel_j0"):
        gf.from_torch(module, torch.ones(3))


def test_the_manuals_blocks_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [page] = [page for page in PAGES if page.name == "torch.md"]
    names = {"gf": gf}
    for _, code in blocks(page, "python"):
        exec(code, names)
    x = torch.randn(7, 3)
    assert_close(gf.load_program("model.gfp")(gf.tensor(x)), names["model"](x))
