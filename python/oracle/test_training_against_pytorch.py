"""Each layer and optimiser follows PyTorch's for 20 steps from the same state."""

import math

import numpy as np
import pytest
import safetensors.torch
import torch

import gradfuse as gf

STEPS = 20
PADDING = np.array([[False] * 5, [False] * 3 + [True] * 2, [False] * 4 + [True]])

# The name, the constructor's arguments and keywords, the inputs' shapes, and the call's keywords.
LAYERS = [
    ("Linear", (4, 3), {}, [(2, 5, 4)], {}),
    ("Linear", (4, 3), {"bias": False}, [(4,)], {}),
    ("Embedding", (6, 3), {"padding_idx": -2}, [(4, 5)], {}),
    ("Conv1d", (4, 6, 3), {"stride": 2, "padding": 1, "groups": 2}, [(2, 4, 9)], {}),
    ("Conv2d", (3, 4, (3, 2)), {"padding": "same", "dilation": 2}, [(2, 3, 7, 6)], {}),
    ("Conv3d", (2, 3, 2), {"bias": False}, [(2, 2, 3, 4, 5)], {}),
    ("LayerNorm", ((3, 4),), {}, [(2, 3, 4)], {}),
    ("LayerNorm", (4,), {"bias": False, "eps": 0.1}, [(5, 4)], {}),
    ("RMSNorm", (4,), {}, [(5, 4)], {}),
    ("GroupNorm", (2, 6), {}, [(3, 6, 5)], {}),
    ("BatchNorm1d", (4,), {"momentum": 0.3}, [(6, 4)], {}),
    ("BatchNorm1d", (4,), {"track_running_stats": False}, [(3, 4, 5)], {}),
    ("BatchNorm2d", (3,), {}, [(2, 3, 4, 5)], {}),
    ("BatchNorm3d", (3,), {}, [(2, 3, 4, 5, 2)], {}),
    ("InstanceNorm1d", (3,), {"affine": True}, [(2, 3, 5)], {}),
    ("ConvTranspose1d", (4, 6, 3), {"stride": 2, "groups": 2}, [(2, 4, 5)], {}),
    ("ConvTranspose2d", (3, 2, 3), {"stride": 2, "output_padding": 1}, [(2, 3, 4, 5)], {}),
    ("PReLU", (3,), {}, [(2, 3, 4)], {}),
    (
        "MultiheadAttention",
        (8, 2),
        {},
        [(4, 3, 8), (5, 3, 8), (5, 3, 8)],
        {
            "need_weights": True,
            "key_padding_mask": PADDING,
            "attn_mask": np.eye(4, 5, 1, dtype=bool),
        },
    ),
    (
        "MultiheadAttention",
        (6, 3),
        {"batch_first": True, "bias": False},
        [(2, 4, 6)] * 3,
        {"need_weights": False, "attn_mask": np.linspace(-1, 1, 96).reshape(6, 4, 4)},
    ),
    ("MultiheadAttention", (6, 2), {}, [(4, 6)] * 3, {"need_weights": True}),
    ("LSTM", (3, 4), {"num_layers": 2, "bidirectional": True}, [(5, 2, 3)], {}),
    ("LSTM", (3, 4), {"batch_first": True, "bias": False}, [(2, 5, 3), ((1, 2, 4), (1, 2, 4))], {}),
    (
        "GRU",
        (3, 4),
        {"num_layers": 2, "bidirectional": True, "batch_first": True},
        [(2, 5, 3), (4, 2, 4)],
        {},
    ),
    ("GRU", (3, 4), {}, [(5, 3), (1, 4)], {}),
]


def assert_close(ours, theirs, tolerance=1e-9):
    np.testing.assert_allclose(
        ours.numpy(), theirs.detach().numpy(), rtol=tolerance, atol=tolerance
    )


def outputs(result):
    if isinstance(result, tuple):
        return [leaf for part in result for leaf in outputs(part)]
    return [] if result is None else [result]


def converted(convert, value):
    if isinstance(value, tuple | list):
        return tuple(converted(convert, part) for part in value)
    return convert(value) if isinstance(value, np.ndarray) else value


@pytest.mark.parametrize(
    ("name", "sizes", "options", "shapes", "call"), LAYERS, ids=[row[0] for row in LAYERS]
)
def test_a_layer_trains_as_pytorchs(name, sizes, options, shapes, call, tmp_path):
    theirs = getattr(torch.nn, name)(*sizes, **options, dtype=torch.float64)
    ours = getattr(gf.nn, name)(*sizes, **options, dtype=gf.float64)
    assert [key for key, _ in gf.named_parameters(ours)] == [
        key for key, _ in theirs.named_parameters()
    ]
    safetensors.torch.save_file(theirs.state_dict(), tmp_path / "start")
    gf.io.load_into(ours, tmp_path / "start")
    their_sgd, our_sgd = (
        torch.optim.SGD(theirs.parameters(), 0.05),
        gf.optim.SGD(gf.parameters(ours), 0.05),
    )
    random = np.random.default_rng(0)

    def draw(shape):
        if isinstance(shape[0], tuple):
            return tuple(map(draw, shape))
        return (
            random.integers(6, size=shape) if name == "Embedding" else random.standard_normal(shape)
        )

    def run(layer, convert, inputs):
        return outputs(layer(*inputs, **{key: converted(convert, x) for key, x in call.items()}))

    @gf.compile(fullgraph=True)
    def step(inputs):
        with gf.GradientTape() as tape:
            loss = sum((y + 1).sin().mean() for y in run(ours, gf.tensor, inputs))
        our_sgd.step(tape.gradient(loss, our_sgd.parameters()))

    for _ in range(STEPS):
        inputs = [draw(shape) for shape in shapes]
        step(converted(gf.tensor, inputs))
        their_sgd.zero_grad()
        sum(
            (y + 1).sin().mean() for y in run(theirs, torch.tensor, converted(torch.tensor, inputs))
        ).backward()
        their_sgd.step()
    gf.io.save(tmp_path / "end", ours)
    ended = safetensors.torch.load_file(tmp_path / "end")
    assert ended.keys() == theirs.state_dict().keys()
    for key, value in theirs.state_dict().items():
        assert_close(ended[key], value)
    with gf.PhaseScope(gf.Phase.Eval):
        found = run(ours, gf.tensor, converted(gf.tensor, inputs))
    for own, other in zip(
        found, run(theirs.eval(), torch.tensor, converted(torch.tensor, inputs)), strict=True
    ):
        assert_close(own, other)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("Linear", (300, 200)),
        ("Embedding", (300, 200)),
        ("Conv2d", (40, 300, 3)),
        ("LayerNorm", (9,)),
        ("BatchNorm2d", (9,)),
        ("MultiheadAttention", (300, 2)),
        ("LSTM", (50, 200)),
        ("GRU", (50, 200)),
    ],
)
def test_a_layer_starts_from_pytorchs_distributions(name, sizes):
    torch.manual_seed(0)
    gf.manual_seed(0)
    theirs = getattr(torch.nn, name)(*sizes).state_dict()
    for key, own in gf.tree.flatten_with_path(getattr(gf.nn, name)(*sizes)):
        ours, wanted = (np.quantile(x.numpy(), [0.1, 0.5, 0.9]) for x in (own, theirs[key]))
        np.testing.assert_allclose(
            ours, wanted, rtol=0, atol=0.15 * (wanted[2] - wanted[0]), err_msg=key
        )


@pytest.mark.parametrize(
    "name", ["xavier_uniform", "xavier_normal", "kaiming_uniform", "kaiming_normal"]
)
def test_an_initialiser_has_pytorchs_distribution(name):
    ours = gf.Variable(gf.zeros(300, 50, 3))
    getattr(gf.nn.init, name)(ours)
    theirs = getattr(torch.nn.init, name + "_")(torch.zeros(300, 50, 3))
    np.testing.assert_allclose(
        *(np.quantile(x.numpy(), [0.01, 0.2, 0.9]) for x in (ours, theirs)), rtol=0.08
    )


def valley(a, b):
    return (10 * (a[1:] - a[:-1] ** 2) ** 2 + (1 - a[:-1]) ** 2).sum() + ((b - a[0]) ** 4).sum()


def starts():
    values = [np.linspace(-1, 0.5, 30), np.array([[0.3, -0.7]])]
    return [gf.Variable(gf.tensor(x)) for x in values], [
        torch.tensor(x, requires_grad=True) for x in values
    ]


SCHEDULES = [
    ({}, lambda step: 1),
    (
        {"warmup_steps": 4, "cosine_steps": 12, "final_factor": 0.1},
        lambda step: (
            (step + 1) / 4
            if step < 4
            else 0.1 + 0.45 * (1 + math.cos(math.pi * min(step - 4, 12) / 12))
        ),
    ),
    ({"step_size": 3, "gamma": 0.5}, lambda step: 0.5 ** (step // 3)),
]


@pytest.mark.parametrize(("schedule", "factor"), SCHEDULES)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("Adam", {"betas": (0.8, 0.9), "weight_decay": 0.1}),
        ("RMSprop", {}),
        ("RMSprop", {"alpha": 0.8, "momentum": 0.5, "centered": True, "weight_decay": 0.1}),
        ("Adagrad", {}),
        ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "weight_decay": 0.1}),
        ("AdamW", {}),
        ("AdamW", {"eps": 1e-3, "weight_decay": 0.5}),
    ],
)
def test_an_optimiser_with_groups_clipping_and_a_schedule(name, options, schedule, factor):
    ours, theirs = starts()
    own, other = (
        getattr(optim, name)(
            [{"params": [a]}, {"params": [b], "lr": 0.2, "weight_decay": 0.3}], lr=0.03, **options
        )
        for optim, (a, b) in ((gf.optim, ours), (torch.optim, theirs))
    )
    our_rates, their_rates = (
        gf.optim.Schedule(own, **schedule),
        torch.optim.lr_scheduler.LambdaLR(other, factor),
    )

    @gf.compile(fullgraph=True)
    def step():
        own.step(gf.optim.clip_grad_norm(gf.grad(lambda all: valley(*all))(ours), 40))
        our_rates.step()

    for _ in range(STEPS):
        step()
        other.zero_grad()
        valley(*theirs).backward()
        torch.nn.utils.clip_grad_norm_(theirs, 40)
        other.step()
        their_rates.step()
    for a, b in zip(ours, theirs, strict=True):
        assert_close(a, b)


@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1, "max_iter": 3},
        {"lr": 0.05, "max_iter": 1, "history_size": 3},
        {"max_iter": 2, "max_eval": 20, "history_size": 5, "line_search_fn": "strong_wolfe"},
        {"lr": 30, "max_iter": 2, "max_eval": 20, "line_search_fn": "strong_wolfe"},
        {"lr": 0.01, "max_iter": 2, "max_eval": 20, "line_search_fn": "strong_wolfe"},
    ],
)
def test_lbfgs(options):
    ours, theirs = starts()
    own, other = gf.optim.LBFGS(ours, **options), torch.optim.LBFGS(theirs, **options)
    loss = gf.compile(lambda: valley(*ours), fullgraph=True)

    def closure():
        other.zero_grad()
        value = valley(*theirs)
        value.backward()
        return value

    for _ in range(STEPS):
        assert_close(own.step(loss), other.step(closure), 1e-6)
    for a, b in zip(ours, theirs, strict=True):
        assert_close(a, b, 1e-6)
