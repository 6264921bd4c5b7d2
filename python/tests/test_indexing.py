import numpy as np
import pytest

import gradfuse as gf

BLOCK = np.arange(120.0).reshape(2, 3, 4, 5)


def random_key(rng):
    """A NumPy index of `BLOCK`, which may be out of range."""

    def bound():
        return None if rng.random() < 0.3 else int(rng.integers(-6, 7))

    kinds = (
        lambda: int(rng.integers(-3, 3)),
        lambda: slice(bound(), bound(), int(rng.choice([1, 1, 2, 3, -1, -2, 9]))),
        lambda: slice(None),
        lambda: None,
        lambda: Ellipsis,
        lambda: rng.integers(-2, 3, [(2,), (3, 1), ()][rng.integers(3)]),
        lambda: rng.integers(-2, 2, 2).tolist(),
        lambda: rng.random([(2,), (3,), (2, 3), (4, 5), ()][rng.integers(5)]) < np.array(0.6),
    )
    return tuple(kinds[rng.integers(len(kinds))]() for _ in range(rng.integers(5)))


@pytest.mark.parametrize("seed", range(4))
def test_reading_and_putting_follow_numpy(seed):
    rng = np.random.default_rng(seed)
    x = gf.tensor(BLOCK)
    for _ in range(150):
        key = random_key(rng)
        try:
            expected = BLOCK[key]
        except IndexError:
            with pytest.raises(gf.Error, match="^index: "):
                x[key]
            continue
        if np.size(expected) == 0 and any(
            np.any(np.abs(k) > 1) for k in key if isinstance(k, np.ndarray)
        ):
            continue  # NumPy does not always check the indices of an empty result.
        np.testing.assert_array_equal(x[key].numpy(), expected, strict=True, err_msg=str(key))

        values = rng.random(np.shape(expected))
        put, added = BLOCK.copy(), BLOCK.copy()
        put[key] = values
        np.add.at(added, key, values)
        np.testing.assert_array_equal(x.index_put(key, gf.tensor(values)).numpy(), put, str(key))
        np.testing.assert_allclose(x.index_put(key, gf.tensor(values), True).numpy(), added)


def test_what_is_no_index_is_named():
    x = gf.ones(3)
    with pytest.raises(TypeError, match="index: needs integers, .* but got str"):
        x["a"]
    with pytest.raises(TypeError, match="a slice needs 64-bit integers or None, but got float"):
        x[:1.5]
    with pytest.raises(TypeError, match="tensors are immutable: index_put"):
        x[0] = 1


def test_sizes_may_be_read_from_values():
    assert gf.one_hot(gf.tensor([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
    counts = gf.tensor([0, 2, 0, 1, 0])
    assert gf.arange(5).repeat_interleave(counts).tolist() == [1, 1, 3]
    with pytest.raises(gf.ShapeError, match="repeats must not be negative, but got -2"):
        gf.arange(5).repeat_interleave(-counts)


@pytest.mark.parametrize(
    "index",
    [
        np.s_[1:, ::-2],
        np.s_[..., -1],
        np.s_[None, 2, :, 4:0:-3],
        np.s_[[2, 0], 1],
        np.s_[[[0], [2]], :, [1, 4]],
        np.s_[::2, [3, 0], 1:3],
        np.s_[-1, None, [1, 2]],
        np.s_[:, np.arange(20).reshape(4, 5) % 3 == 0],
        np.s_[2:2],
    ],
)
def test_index_put_writes_where_numpy_does(index):
    index = index if isinstance(index, tuple) else (index,)
    expected = np.zeros((3, 4, 5), np.int64)
    values = np.arange(1, expected[index].size + 1).reshape(expected[index].shape)
    expected[index] = values
    own = tuple(gf.tensor(i) if isinstance(i, list | np.ndarray) else i for i in index)
    found = gf.index_put(gf.zeros(3, 4, 5, dtype=gf.int64), own, gf.tensor(values))
    np.testing.assert_array_equal(found.numpy(), expected)
