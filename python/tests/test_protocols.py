"""What Python and NumPy expect of an array, and of any object."""

import array
import collections
import copy
import ctypes
import fractions
import operator
import pickle

import numpy as np
import pytest

import gradfuse as gf

OPERATORS = "add sub mul truediv floordiv mod pow matmul eq ne lt le gt ge".split()  # noqa: SIM905


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("wrap", [gf.tensor, lambda a: gf.Variable(gf.tensor(a))])
def test_operators_take_an_array_on_either_side(name, wrap):
    apply = getattr(operator, name)
    a, b = np.array([1, 2, 5], "f4"), np.array([4, 2, 2], "f4")
    for found in (apply(wrap(a), b), apply(a, wrap(b))):
        assert isinstance(found, gf.Tensor)
        np.testing.assert_allclose(found.numpy(), apply(a, b), 1e-6, strict=True)


def test_an_array_beside_a_tensor_keeps_gradients_and_stays_live():
    scales = np.array([2, 3], "f4")
    slope = gf.compile(gf.grad(lambda x: (scales * x + x * np.float64(1)).sum()), fullgraph=True)
    assert slope(gf.ones(2)).tolist() == [3, 4]
    scales[0] = 7
    assert slope(gf.ones(2)).tolist() == [8, 4]


def test_an_array_of_no_axes_keeps_its_dtype_and_a_scalar_does_not():
    one = gf.tensor(1, dtype=gf.int32)
    assert (np.array(2**40) + one).item() == (one + np.array(2**40)).item() == 2**40 + 1
    assert (np.float64(2) * gf.ones(1)).dtype == gf.float32 and np.float64(0.1) == gf.tensor(0.1)


def test_in_place_operators_change_their_left_side():
    values = alias = np.ones(2, "f4")
    weight = gf.Variable(gf.ones(2))
    values += weight
    weight *= values
    assert values is alias and (values.tolist(), weight.tolist()) == ([2, 2], [2, 2])


def test_no_comparison_with_values_is_a_plain_false():
    for other in ([1.0], (1.0,), np.array(["1"])):
        with pytest.raises(TypeError):
            operator.eq(gf.ones(1), other)
    assert gf.ones(1) not in (None, "one")


@pytest.mark.parametrize(
    "function",
    [np.sum, np.mean, np.max, np.std, np.exp, np.argmin, np.shape, np.size, np.linalg.norm],
)
def test_numpys_functions_take_tensors(function):
    values = np.arange(6, dtype="f4").reshape(2, 3)
    np.testing.assert_array_equal(function(gf.tensor(values)), function(values), strict=True)


def test_numpys_functions_take_keywords_and_lists_but_cut_no_gradient():
    x = gf.ones(2, 3)
    assert np.sum(x, axis=0, keepdims=True).tolist() == [[2, 2, 2]]
    assert np.concatenate([x, x]).shape == (4, 3)
    assert gf.grad(lambda x: x.sum() * np.shape(x)[1] * np.size(x, 0))(x)[0, 0].item() == 6
    for function in (np.sum, np.exp):
        with pytest.raises(gf.AutodiffError):
            gf.grad(lambda x, function=function: x.sum() * function(x).sum())(x)


def test_asarray_takes_a_dtype_and_copy():
    assert np.asarray(gf.ones(2, dtype=gf.bfloat16), np.float64).tolist() == [1, 1]
    x = gf.arange(3)
    assert np.array(x).flags.writeable and np.shares_memory(np.asarray(x, copy=False), x.numpy())
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, np.float32, copy=False)


def test_formats():
    assert f"{gf.tensor(1.5):.2f} {gf.tensor([7]):03d} {gf.Variable(0.25):.0%}" == "1.50 007 25%"
    assert f"{gf.ones(2)}" == str(gf.ones(2))
    with pytest.raises(gf.ShapeError):
        format(gf.ones(2), ".2f")


def record_column():
    table = np.zeros(2, "u1,f4")
    table["f1"] = [1, 2]
    return table["f1"]


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (np.array([1, 2], "u2"), gf.uint16),
        (np.array([1, 2], ">i2"), gf.int16),
        (np.array([1, 2], "u8"), gf.uint64),
        (np.array([1, 2], ">f4"), gf.float32),
        (np.array([1, 2], np.longdouble), gf.float64),
        (np.array([1, 2], object), gf.int64),
        (record_column(), gf.float32),
        ([np.array(1), np.array(2)], gf.int64),
        ([gf.tensor(1.0), gf.tensor(2.0)], gf.float32),
        ([fractions.Fraction(1), 2], gf.float64),
        (range(1, 3), gf.int64),
        (collections.deque([1, 2]), gf.int64),
        (array.array("h", [1, 2]), gf.int16),
        (memoryview(b"\1\2"), gf.uint8),
    ],
)
def test_tensor_takes_what_asarray_takes(data, dtype):
    assert (gf.tensor(data).dtype, gf.tensor(data).tolist()) == (dtype, [1, 2])
    assert gf.tensor(data, dtype=gf.float16).dtype == gf.float16


@pytest.mark.parametrize("large", [[2**64], [-(2**63) - 1], [2**70]])
def test_an_integer_that_does_not_fit_never_wraps(large):
    assert gf.tensor(large, dtype=gf.float64).tolist() == [float(large[0])]
    with pytest.raises(gf.DTypeError, match="64 bits"):
        gf.tensor(large)


def pickled(protocol):
    return lambda value: pickle.loads(pickle.dumps(value, protocol))


@pytest.fixture(params=[copy.deepcopy, pickled(0), pickled(5)], ids=["deepcopy", "0", "5"])
def duplicate(request):
    return request.param


@pytest.mark.parametrize("dtype", list(gf.DType))
def test_a_tensor_is_copied(duplicate, dtype):
    for x in (gf.arange(6).reshape(2, 3).to(dtype).T, gf.zeros(0, 2, dtype=dtype), gf.ones(())):
        found = duplicate(x)
        assert (found.dtype, found.shape, found.tolist()) == (x.dtype, x.shape, x.tolist())


def test_a_copy_does_not_share_borrowed_memory(duplicate):
    values = np.ones(2)
    found = duplicate(gf.from_dlpack(values))
    values[0] = 5
    assert found.tolist() == [1, 1]


@pytest.mark.parametrize("kind", [gf.optim.SGD, gf.optim.Adam, gf.optim.AdamW])
def test_a_copied_run_goes_on_alone_with_the_same_bits(duplicate, kind):
    def step(model, optimiser, schedule, generator):
        x = gf.randn(4, 2, generator=generator)
        optimiser.step(gf.grad(lambda own: gf.square(own(x)).sum())(model))
        schedule.step()
        return [weight.tolist() for weight in gf.parameters(model)]

    model = gf.nn.Sequential(gf.nn.Linear(2, 3), gf.relu, gf.nn.Linear(3, 1))
    optimiser = kind(gf.parameters(model), 0.01)
    run = model, optimiser, gf.optim.Schedule(optimiser, warmup_steps=5), gf.Generator(3)
    step(*run)
    other = duplicate(run)
    assert [step(*other) for _ in range(3)] == [step(*run) for _ in range(3)]


def test_copies_keep_ties_and_settings(duplicate):
    layer = gf.nn.BatchNorm1d(2).eval()
    lbfgs = gf.optim.LBFGS(layer.weight, history_size=2, line_search_fn="strong_wolfe")
    own, [tied, _], optimiser = duplicate((layer, gf.parameters(layer), lbfgs))
    optimiser.step(lambda: gf.square(tied - 3).sum())
    assert (own.weight.tolist(), layer.weight.tolist()) == ([3, 3], [1, 1])
    assert not own.is_training() and not own.running_mean.trainable


def test_a_deep_copy_of_a_wrapped_module_has_its_own_weights():
    model = gf.compile(gf.nn.Sequential(gf.checkpoint(gf.nn.Linear(1, 1, bias=False))))
    other = copy.deepcopy(model)
    gf.parameters(model)[0].assign(gf.full((1, 1), 5.0))
    gf.parameters(other)[0].assign(gf.full((1, 1), 7.0))
    assert [each(gf.ones(1)).item() for each in (model, other)] == [5, 7]


def test_a_module_prints_its_layers():
    class Net(gf.nn.Module):
        def __init__(self):
            self.width = 3
            self.blocks = [gf.nn.Sequential(gf.nn.Linear(2, 3, bias=False), gf.relu)]
            self.drop = gf.nn.Dropout(0.1)

    assert str(Net()).splitlines() == [
        "Net(",
        "  width=3",
        "  (blocks): list(",
        "    (0): Sequential(",
        "      (0): Linear(weight=float32[3, 2], bias=None)",
        "      (1): relu",
        "    )",
        "  )",
        "  (drop): Dropout(p=0.1)",
        ")",
    ]


@pytest.mark.parametrize("wrap", [lambda w: w, lambda w: iter([w]), lambda w: {"w": w}.values()])
def test_params_are_one_variable_or_any_iterable(wrap):
    weight = gf.Variable(gf.ones(2))
    for optimiser in (
        gf.optim.SGD([{"params": wrap(weight)}]),
        gf.optim.Adam(wrap(weight)),
        gf.optim.LBFGS(wrap(weight)),
    ):
        assert [each.id for each in optimiser.parameters()] == [weight.id]


address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@pytest.mark.parametrize(
    ("step", "copies", "flags"), [(1, None, 1), (1, False, 1), (1, True, 2), (-1, None, 2)]
)
def test_dlpack_flags_memory_as_read_only_or_as_a_copy(step, copies, flags):
    capsule = gf.from_dlpack(np.ones(2)[::step]).__dlpack__(max_version=(1, 0), copy=copies)
    address = address_in(capsule, b"dltensor_versioned")
    assert ctypes.c_uint64.from_address(address + 24).value == flags


def test_dlpack_takes_the_standards_keywords():
    values = np.ones(2)
    views = [gf.from_dlpack(values, device="cpu", copy=copies) for copies in (None, False, True)]
    values[0] = 5
    assert [view[0].item() for view in views] == [5, 5, 1]
    with pytest.raises(gf.Error, match="cuda"):
        gf.from_dlpack(values, device="cuda:99")
    with pytest.raises(BufferError):
        views[0].__dlpack__(dl_device=(2, 0))


@pytest.mark.parametrize("kind", [">c8", ">f4"])
def test_dlpack_refuses_what_it_cannot_share(kind):
    with pytest.raises(gf.DTypeError, match="native byte order"):
        gf.from_dlpack(np.zeros(2, kind))


class Elsewhere:
    """Ordinary memory that claims another kind of device, unless it is asked for the CPU."""

    def __init__(self, device):
        self.device = device

    def __dlpack__(self, dl_device=None, **_):
        capsule = np.ones(2).__dlpack__()
        claimed = ctypes.c_int32.from_address(address_in(capsule, b"dltensor") + 8)
        claimed.value = dl_device[0] if dl_device else self.device
        return capsule

    def __dlpack_device__(self):
        return self.device, 0


def test_pinned_memory_is_borrowed_and_a_gpus_is_moved_on_request():
    assert gf.from_dlpack(Elsewhere(3)).tolist() == [1, 1]
    assert gf.from_dlpack(Elsewhere(2), device="cpu").tolist() == [1, 1]
    with pytest.raises(gf.DTypeError, match="on the CPU"):
        gf.from_dlpack(Elsewhere(7))
