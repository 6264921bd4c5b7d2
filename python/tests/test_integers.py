"""Every integer dtype over its whole range, beside NumPy and Python's own integers."""

import itertools
import operator

import numpy as np
import pytest
from cases import CASES
from cases.base import gradfuse_inputs
from test_operations import assert_agree

import gradfuse as gf

NAMES = [f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)]
UNSIGNED = ["uint16", "uint32", "uint64"]
WAYS = {
    "eager": lambda f: f,
    "compiled": lambda f: gf.compile(f, fullgraph=True),
    "reference": lambda f: gf.compile(f, backend="reference", fullgraph=True),
}


def edges(name):
    """Both ends and the middle of the range, small numbers, and some that fill all the bits."""
    low, high = np.iinfo(name).min, np.iinfo(name).max
    chosen = [low, low + 1, high, high - 1, high // 2, high // 2 + 1, 0, 1, 2, 3, 7, 8, 31, 64]
    drawn = np.random.default_rng(0).integers(low, high, 9, name, endpoint=True)
    return np.concatenate([np.array(chosen + ([-1, -5] if low else []), name), drawn])


def assert_same(found, wanted):
    for position, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
        np.testing.assert_array_equal(ours.numpy(), theirs, f"result {position}", strict=True)


def elementwise(xp, a, b):
    divisor = xp.where(b == 0, xp.ones_like(b), b)
    return [
        *(a + b, a - b, a * b, -a, abs(a), a // divisor, a % divisor, a ** (b & 7)),
        *(a & b, a | b, a ^ b, ~a, a << b, a >> b),
        *(a < b, a <= b, a == b, xp.maximum(a, b), xp.minimum(a, b), xp.sign(a)),
    ]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", NAMES)
def test_arithmetic_wraps_as_numpy_does(name, way):
    a, b = edges(name)[:, None], edges(name)[None, :]
    with np.errstate(all="ignore"):
        wanted = elementwise(np, a, b)
    run = WAYS[way](lambda x, y: elementwise(gf, x, y))
    assert_same(run(gf.tensor(a), gf.tensor(b)), wanted)
    # So few elements make a kernel with no loops.
    assert_same(run(gf.tensor(a[:4]), gf.tensor(b[:, :4])), [x[:4, :4] for x in wanted])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", NAMES)
def test_order_and_sums_respect_the_sign(name, way):
    a = np.stack([edges(name), edges(name)[::-1] // 2])

    def reductions(x):
        ordered = [x.amax(1), x.amin(0), x.argmax(1), x.sort(1).values, x.relu()]
        return [*ordered, x.sum(1), x.cumsum(1), x @ x.T, gf.max_pool1d(x, 2)[:, 0]]

    total = "uint64" if name == "uint64" else "int64"
    ordered = [a.max(1), a.min(0), a.argmax(1), np.sort(a, 1), np.maximum(a, 0)]
    wanted = [*ordered, a.sum(1, total), a.cumsum(1, total), a @ a.T, a[:, :2].max(1)]
    assert_same(WAYS[way](reductions)(gf.tensor(a)), wanted)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", NAMES)
def test_conversions_keep_the_value_or_its_low_bits(name, way):
    a, others = edges(name), [*NAMES, "float32", "float64"]
    found = WAYS[way](lambda x: [x.to(getattr(gf, other)) for other in others])(gf.tensor(a))
    assert_same(found, [a.astype(other) for other in others])
    whole = a.astype(np.float64)
    whole = whole[whole < float(np.iinfo(name).max)]
    back = WAYS[way](lambda x: [x.to(getattr(gf, name))])(gf.tensor(whole))
    assert_same(back, [whole.astype(name)])


@pytest.mark.parametrize("way", WAYS)
def test_a_float_outside_uint64_saturates_above_and_wraps_below(way):
    given = gf.tensor([1e30, 2.0**63, -1.0, float("nan")], dtype=gf.float64)
    assert WAYS[way](lambda x: x.to(gf.uint64))(given).tolist() == [2**64 - 1, 2**63, 2**64 - 1, 0]


@pytest.mark.parametrize(("first", "second"), list(itertools.combinations(NAMES, 2)))
def test_two_dtypes_promote_as_in_numpy_and_always_compare(first, second):
    a, b = edges(first)[:, None], edges(second)[None, :]
    x, y = gf.tensor(a), gf.tensor(b)
    for compare in (operator.lt, operator.ge, operator.eq, operator.ne):
        assert_same([compare(x, y), compare(y, x)], [compare(a, b), compare(b, a)])
    if np.promote_types(first, second).kind == "f":
        with pytest.raises(gf.DTypeError, match="no dtype holds both uint64 and int"):
            x + y
    else:
        assert_same([x + y], [a + b])


def test_a_number_from_two_to_the_63_is_a_uint64():
    x = gf.tensor([2**64 - 1, 5])
    assert (x.dtype, x.tolist(), x[0].item()) == (gf.uint64, [2**64 - 1, 5], 2**64 - 1)
    assert "18446744073709551615" in repr(x)
    assert (x ^ 2**63).tolist() == [2**63 - 1, 2**63 + 5]
    assert ((x > -1).tolist(), (x == 2**64 - 1).tolist()) == ([True, True], [True, False])
    assert (gf.tensor([-1, 2**63 - 1]) < 2**63).tolist() == [True, True]
    assert (gf.ones(1, dtype=gf.float64) * 2**63).item() == 2.0**63
    with pytest.raises(gf.DTypeError, match="needs uint64 or a float"):
        gf.tensor([1]) + 2**63
    with pytest.raises(gf.DTypeError, match="must fit in uint64, but got -1"):
        gf.tensor([2**63, -1])


def test_a_number_that_changes_keeps_all_its_bits():
    mix = gf.compile(lambda x, key: x ^ key)
    for key in (2**63 + 1, 2**64 - 1, 3, 2**63):
        assert mix(gf.tensor([2], dtype=gf.uint64), key).item() == 2 ^ key


def test_a_count_that_the_dtype_does_not_hold_shifts_all_out():
    x = gf.tensor([-7, 7], dtype=gf.int8)
    for count in (257, -1, gf.tensor(257)):
        assert ((x << count).tolist(), (x >> count).tolist()) == ([0, 0], [-1, 0])


def test_bitwise_operations_refuse_floats():
    with pytest.raises(gf.DTypeError, match="bitwise_xor: needs integers or bool, but got float32"):
        gf.ones(2) ^ 1
    with pytest.raises(gf.DTypeError, match="bitwise_left_shift: needs integers, but got bool"):
        gf.tensor([True]) << gf.tensor([True])


@pytest.mark.parametrize("name", NAMES)
def test_files_and_other_libraries_keep_the_dtype(name, tmp_path):
    a = edges(name)
    gf.io.save(tmp_path / "a.safetensors", {"a": gf.tensor(a)})
    gf.io.save_npy(tmp_path / "a.npy", gf.tensor(a))
    np.save(tmp_path / "big.npy", a.astype(a.dtype.newbyteorder(">")))
    top = int(a.max())
    gf.export_program(lambda x: x ^ top, gf.tensor(a)).save(tmp_path / "a.gfp")
    loaded = gf.io.load_safetensors(tmp_path / "a.safetensors")["a"]
    restored = gf.load_program(tmp_path / "a.gfp")(gf.tensor(a)) ^ top
    arrays = [gf.io.load_npy(tmp_path / file) for file in ("a.npy", "big.npy")]
    assert_same([loaded, restored, gf.from_dlpack(a), *arrays], [a] * 5)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), a, strict=True)


@pytest.mark.parametrize("name", ["int16", *UNSIGNED])
def test_wide_integers_serve_as_indices(name):
    tokens = gf.tensor(np.array([2, 0], name))
    assert gf.embedding(tokens, gf.eye(3)).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert gf.arange(3)[tokens].tolist() == [2, 0]
    with pytest.raises(gf.IndexError):
        gf.arange(3)[gf.tensor(np.array([np.iinfo(name).max], name))]


# PyTorch has few operations for these dtypes, so the table of cases leaves them out.
BYTE_CASES = [case for case in CASES if "uint8" in case.dtypes and "int64" in case.dtypes]


@pytest.mark.parametrize("position", range(len(BYTE_CASES)), ids=[c.name for c in BYTE_CASES])
def test_what_takes_bytes_takes_wider_unsigned_integers(position):
    case = BYTE_CASES[position]
    mixes_signs = any(getattr(x, "dtype", None) == np.int32 for x in case.inputs)
    inputs = gradfuse_inputs(case, UNSIGNED[position % (2 if mixes_signs else 3)])
    expected = WAYS["reference"](lambda *given: case.call(gf, *given))(*inputs)
    assert_agree(case.call(gf, *inputs), expected)


def test_a_list_of_mixed_signs_keeps_every_bit():
    key = 2**64 - 3
    for data in ([gf.tensor(key), 1], [np.array(key, "u8"), np.array(1, "i8")]):
        assert (gf.tensor(data).dtype, gf.tensor(data).tolist()) == (gf.uint64, [key, 1])
    small = gf.tensor(2**60 + 1, dtype=gf.uint64)
    assert gf.tensor([small, -1]).tolist() == [2**60 + 1, -1]


@pytest.mark.parametrize(
    "given", [(2**64 - 4, 2**64 - 1), (0, 2**63, 2**61), (2**63 + 1, 2**63 - 3, -2), (2**63, 2**63)]
)
def test_a_range_may_reach_past_int64(given):
    assert gf.arange(*given).tolist() == list(range(*given))
    with pytest.raises(gf.ShapeError, match="must lead from the start"):
        gf.arange(5, 2**64 - 1, -1)


def test_a_large_label_is_not_the_one_to_ignore():
    with pytest.raises(gf.IndexError, match="each label"):
        gf.cross_entropy(gf.ones(2, 3), gf.tensor([2**64 - 100, 0]))


def test_a_variable_is_filled_with_every_bit():
    variable = gf.Variable(gf.zeros(1, dtype=gf.int64), trainable=False)
    gf.nn.init.constant(variable, 2**60 + 1)
    assert variable.tolist() == [2**60 + 1]


def test_a_numpy_value_on_the_left_gives_a_tensor():
    def mix(x):
        return (np.uint64(3) ^ x) + (np.array([1], "u8") << x) + (np.uint64(8) >> x)

    assert gf.compile(mix, fullgraph=True)(gf.ones(1, dtype=gf.uint64)).tolist() == [2 + 2 + 4]
