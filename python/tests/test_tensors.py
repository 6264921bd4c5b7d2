import gc
import weakref

import numpy as np
import pytest

import gradfuse as gf


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        ([[1, 2.5], (3, True)], gf.float32, (2, 2)),
        ([1, True], gf.int64, (2,)),
        (True, gf.bool_, ()),
        ([[], []], gf.float32, (2, 0)),
        (2**63 - 1, gf.int64, ()),
        (np.float64(0.1), gf.float64, ()),
        (np.arange(6, dtype=np.uint8).reshape(2, 3).T, gf.uint8, (3, 2)),
    ],
)
def test_tensor_infers_as_pytorch_does(data, dtype, shape):
    x = gf.tensor(data)
    assert (x.dtype, x.shape, x.tolist()) == (dtype, shape, np.array(data).tolist())


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ([[1, 2], [3]], ValueError, "one length, but got 2 and 1"),
        ([1, [2]], ValueError, "nest equally deep"),
        ([[1], 2], ValueError, "nest equally deep"),
        ([[], 2], ValueError, "nest equally deep"),
        (["1"], TypeError, "but got a str"),
        (2**64, TypeError, "fit in 64 bits"),
        (np.zeros(2, "M8[D]"), TypeError, "datetime64"),
        ([None], TypeError, "but got a NoneType"),
        ([np.ones(2), np.ones(3)], ValueError, "nest equally deep"),
    ],
)
def test_tensor_refuses_bad_data(data, error, message):
    with pytest.raises(error, match=message) as raised:
        gf.tensor(data)
    assert isinstance(raised.value, gf.Error)


def test_a_list_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    for take in (gf.tensor, gf.tree.flatten):
        with pytest.raises(gf.ShapeError, match="at most"):
            take(loop)


def test_tensor_copies_and_from_dlpack_borrows():
    array = np.arange(4.0)[::-1]
    copied, borrowed = gf.tensor(array), gf.from_dlpack(array)
    array[0] = 9
    del array
    gc.collect()
    assert (copied.tolist(), (borrowed + 0).tolist()) == ([3, 2, 1, 0], [9, 2, 1, 0])


def test_numpy_shares_memory_read_only_and_keeps_it_alive():
    x = gf.arange(600).reshape(2, 300).T
    arrays = [x.numpy(), np.from_dlpack(x), np.asarray(x)]
    assert np.array(x).flags.writeable
    assert not np.shares_memory(np.from_dlpack(x, copy=True), arrays[0])
    del x
    gf.zeros(600, dtype=gf.int64)
    for array in arrays:
        assert np.shares_memory(array, arrays[0]) and not array.flags.writeable
        assert array[-1].tolist() == [299, 599]
    with pytest.raises(gf.DTypeError, match="NumPy has no bfloat16"):
        gf.ones(2, dtype=gf.bfloat16).numpy()


def test_python_protocols():
    x = gf.tensor([[1.5, 2], [3, 4]])
    assert [row.tolist() for row in x] == x.tolist()
    assert (len(x), x.ndim, x.size(-1), x.numel()) == (2, 2, 2, 4)
    assert (float(x[0][0]), int(x[0][0]), bool(x[0][0]), x.argmax().item()) == (1.5, 1, True, 3)
    assert repr(np.float32(2) * abs(-x[1])) == "tensor([6. 8.], dtype=float32)"
    assert {x: 1}[x] == 1
    assert (np.ones(2) + x).tolist() == [[2.5, 3], [4, 5]]
    with pytest.raises(ValueError, match="a condition needs one element"):
        bool(x)


def test_augmented_assignment_rebinds_a_tensor_and_assigns_a_variable():
    x = before = gf.ones(2)
    v = same = gf.Variable(x)
    x += 1
    v *= 3
    assert (before.tolist(), x.tolist(), same.tolist()) == ([1, 1], [2, 2], [3, 3])
    assert v is same
    with pytest.raises(gf.ShapeError, match="needs the variable's shape"):
        v.assign(gf.ones(3))


def test_from_blob_borrows_and_keeps_its_owner():
    memory = np.arange(6.0)
    alive = weakref.ref(memory)
    x = gf.from_blob(memory.ctypes.data, (3, 2), dtype=gf.float64, strides=(1, 3), owner=memory)
    memory[3] = 9
    del memory
    assert x.tolist() == [[0, 9], [1, 4], [2, 5]]
    del x
    assert alive() is None
    with pytest.raises(gf.Error, match="null"):
        gf.from_blob(0, 3)
