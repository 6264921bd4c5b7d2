import gzip
import json
import pickle
import resource
import signal
import struct
import zipfile

import numpy as np
import pytest
import safetensors.numpy

import gradfuse as gf

KINDS = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
SHAPES = [(), (0,), (2, 0, 3), (5,), (2, 3, 4)]


def array(kind, shape):
    return np.random.default_rng(0).uniform(0, 100, shape).astype(kind)


def assert_same(found, wanted):
    found = found.numpy() if isinstance(found, gf.Tensor) else found
    np.testing.assert_array_equal(found, wanted, strict=True)


def write_raw(path, header, data=b"", padding=0):
    text = (header if isinstance(header, str) else json.dumps(header)).encode() + b" " * padding
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def entry(dtype="F32", shape=(1,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("order", ["<C", ">C", "<F", ">F"])
def test_numpy_files_load_in_every_form(tmp_path, version, order):
    for kind in KINDS:
        for shape in SHAPES:
            wanted = array(kind, shape)
            with open(tmp_path / "x.npy", "wb") as file:
                stored = wanted.astype(order[0] + kind, order=order[1])
                np.lib.format.write_array(file, stored, (version, 0))
            assert_same(gf.io.load_npy(tmp_path / "x.npy"), wanted)


def test_numpy_and_safetensors_open_what_is_saved_and_the_other_way_round(tmp_path):
    arrays = {f"{kind} {shape} é": array(kind, shape) for kind in KINDS for shape in SHAPES}
    tensors = {name: gf.tensor(value) for name, value in arrays.items()}
    arrays["turned"], tensors["turned"] = (
        array("f4", (2, 3)).T.copy(),
        gf.tensor(array("f4", (2, 3))).T,
    )
    gf.io.save(tmp_path / "ours", tensors, metadata={"by": 'a "quoted" name'})
    safetensors.numpy.save_file(arrays, tmp_path / "theirs", {"format": "np"})
    theirs, ours = (
        safetensors.numpy.load_file(tmp_path / "ours"),
        gf.io.load_safetensors(tmp_path / "theirs"),
    )
    assert theirs.keys() == ours.keys() == arrays.keys()
    for name, wanted in arrays.items():
        gf.io.save_npy(tmp_path / "x.npy", tensors[name])
        for found in (theirs[name], ours[name], np.load(tmp_path / "x.npy")):
            assert_same(found, wanted)
    assert gf.io.load_metadata(tmp_path / "ours") == {"by": 'a "quoted" name'}
    assert gf.io.load_metadata(tmp_path / "theirs") == {"format": "np"}


@pytest.mark.parametrize("padding", range(4))
def test_bfloat16_gaps_shared_bytes_and_any_alignment_load(tmp_path, padding):
    header = {"a": entry("BF16", (2,)), "b": entry(offsets=(8, 12)), "tied": entry(offsets=(8, 12))}
    data = b"\x80\x3f\x00\xc0" + bytes(4) + struct.pack("<f", 2.5)
    found = gf.io.load_safetensors(write_raw(tmp_path / "x", header, data, padding))
    assert {name: x.tolist() for name, x in found.items()} == {
        "a": [1, -2],
        "b": [2.5],
        "tied": [2.5],
    }
    assert found["a"].dtype == gf.bfloat16


def test_a_mapped_load_copies_nothing_and_outlives_a_save_over_the_file(tmp_path):
    gf.io.save(tmp_path / "x", {"x": gf.ones(1 << 20)})
    before = gf.ExecutionContext.memory_info().live_bytes
    found = gf.io.load_safetensors(tmp_path / "x", mapped=True)
    assert gf.ExecutionContext.memory_info().live_bytes - before < 1000
    gf.io.save(tmp_path / "x", {"x": gf.zeros(2)})
    assert found["x"].sum().item() == 1 << 20


def test_shards_load_by_their_index_or_folder(tmp_path):
    index = tmp_path / "model.safetensors.index.json"
    for name in "ab":
        gf.io.save(tmp_path / f"{name}.safetensors", {name: gf.tensor(ord(name))})
    index.write_text(json.dumps({"weight_map": {name: f"{name}.safetensors" for name in "ab"}}))
    for path in (index, tmp_path):
        assert {k: x.item() for k, x in gf.io.load_safetensors(path).items()} == {"a": 97, "b": 98}
    for place, cause in [
        ("b.safetensors", "does not have it"),
        ("c", "cannot be opened"),
        ("../a", "its own folder"),
    ]:
        index.write_text(json.dumps({"weight_map": {"a": place}}))
        with pytest.raises(gf.FormatError, match=cause):
            gf.io.load_safetensors(index)


def test_loaded_tensors_outlive_a_file_that_is_overwritten_unless_they_are_mapped(tmp_path):
    path = tmp_path / "x"
    gf.io.save(path, {"w": gf.ones(1 << 14)})
    own, view = (gf.io.load_safetensors(path, mapped=flag)["w"] for flag in (False, True))
    with path.open("r+b") as file:
        file.seek(-4, 2)
        file.write(bytes(4))
    assert (own[-1].item(), view[-1].item()) == (1, 0)
    path.write_bytes(b"")
    assert own.sum().item() == 1 << 14


@pytest.mark.parametrize(
    "load", [gf.io.load_safetensors, gf.io.load_npy, gf.io.load_npz, gf.io.load_idx]
)
def test_a_wrong_download_is_called_what_it_is(tmp_path, load):
    with zipfile.ZipFile(tmp_path / "x", "w") as archive:
        archive.writestr("data.pkl", "")
    for content, name in [
        ((tmp_path / "x").read_bytes(), "PyTorch pickle"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>404</html>", "HTML"),
        (pickle.dumps({"weight": [1.0] * 9}), "a pickle"),
        (b"Entry not found", 'text that starts with "Entry not found"'),
    ]:
        (tmp_path / "x").write_bytes(content)
        with pytest.raises(gf.FormatError, match=name):
            load(tmp_path / "x")


def test_idx_is_known_by_its_bytes_and_not_its_name(tmp_path):
    content = b"\0\0\x08\x01\0\0\0\x02\x07\x09"
    (tmp_path / "plain.gz").write_bytes(content)
    (tmp_path / "packed").write_bytes(gzip.compress(content))
    assert [gf.io.load_idx(tmp_path / name).tolist() for name in ("plain.gz", "packed")] == [
        [7, 9]
    ] * 2


@pytest.mark.parametrize(
    ("save", "load"),
    [
        (gf.io.save_npy, gf.io.load_npy),
        (lambda path, x: gf.io.save(path, [x, x]), gf.io.load_safetensors),
        (lambda path, x: gf.io.save_npz(path, {"x": x}, compressed=True), gf.io.load_npz),
    ],
)
def test_every_truncation_is_named_and_no_changed_byte_crashes(tmp_path, save, load):
    path = tmp_path / "x"
    save(path, gf.ones(2, 3))
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(gf.FormatError, match="truncated|empty"):
            load(path)
    refused = 0
    for at in range(len(whole)):
        for byte in b"\x00\xff9-[":
            path.write_bytes(whole[:at] + bytes([byte]) + whole[at + 1 :])
            try:
                load(path)
            except gf.FormatError:
                refused += 1
    assert refused > len(whole)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"a": entry(shape=(2**40, 2**40))}, "impossibly large"),
        ({"a": entry(shape=(0, 2**62, 2**62), offsets=(0, 0))}, "impossibly large"),
        ({"a": entry(shape=(1,) * 33)}, "33 axes"),
        ({"a": entry(shape=(-1,))}, "no valid shape"),
        ({"a": entry(offsets=(4, 0))}, "not 4 bytes apart"),
        ({"a": entry(offsets=(2**64 - 5, 2**64 - 1))}, "truncated"),
        ({"a": entry(), "b": entry(offsets=(2, 6))}, "overlap"),
        ({"a": entry("F4")}, "F4"),
        ({"a": entry("BOOL", (5,))}, "not 5 bytes apart"),
        ({"a": entry("F6_E2M3", offsets=(0, 8))}, "has no dtype here"),
        ({"a": 1}, "no dtype"),
        ('{"a": {}, "a": {}}', "one name twice"),
        ('{"a": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=range(13),
)
def test_a_false_header_is_refused_with_its_cause(tmp_path, header, cause):
    with pytest.raises(gf.FormatError, match=cause):
        gf.io.load_safetensors(write_raw(tmp_path / "x", header, b"\xff" * 8))


@pytest.mark.parametrize("compressed", [False, True])
def test_archives_pass_to_numpy_and_back(tmp_path, compressed):
    arrays = {f"{kind}/模{shape}": array(kind, shape) for kind in KINDS for shape in SHAPES}
    arrays["columns"] = array("f4", (3, 4)).T
    (np.savez_compressed if compressed else np.savez)(tmp_path / "theirs.npz", **arrays)
    with zipfile.ZipFile(tmp_path / "theirs.npz", "a") as archive:
        archive.writestr("__MACOSX/._columns.npy", "attributes")
    loaded = gf.io.load_npz(tmp_path / "theirs.npz")
    gf.io.save_npz(tmp_path / "ours.npz", loaded, compressed=compressed)
    with np.load(tmp_path / "ours.npz") as saved:
        assert {member.compress_type for member in saved.zip.infolist()} == {8 * compressed}
        assert loaded.keys() == set(saved) == arrays.keys()
        for name, wanted in arrays.items():
            assert_same(loaded[name], wanted)
            assert_same(saved[name], wanted)

    gf.io.save_npz(tmp_path / "none.npz", {})
    assert gf.io.load_npz(tmp_path / "none.npz") == dict(np.load(tmp_path / "none.npz")) == {}


def test_an_archive_names_the_member_that_is_wrong(tmp_path):
    np.savez(tmp_path / "x.npz", good=[1], labels=["cat"])
    with pytest.raises(gf.FormatError, match=r'member "labels\.npy" holds the type'):
        gf.io.load_npz(tmp_path / "x.npz")
    assert gf.io.load_npz(tmp_path / "x.npz", ["good"]).keys() == {"good"}
    with pytest.raises(gf.FormatError, match='no array "other"'):
        gf.io.load_npz(tmp_path / "x.npz", ["other"])
    np.savez(tmp_path / "x.npz", a=np.full(4, 7, "u1"))
    damaged = (tmp_path / "x.npz").read_bytes().replace(b"\7\7\7\7", b"\7\7\7\0")
    (tmp_path / "x.npz").write_bytes(damaged)
    with pytest.raises(gf.FormatError, match=r'"a\.npy": CRC error'):
        gf.io.load_npz(tmp_path / "x.npz")


def test_any_byte_but_zero_is_true_and_is_saved_as_one(tmp_path):
    mask = np.array([255, 0, 2], np.uint8).view(bool)
    np.save(tmp_path / "x.npy", mask)
    np.savez(tmp_path / "x.npz", a=mask)
    raw = write_raw(tmp_path / "x", {"a": entry("BOOL", (3,), (0, 3))}, mask.tobytes())
    for found in (
        gf.io.load_npy(tmp_path / "x.npy"),
        gf.io.load_npz(tmp_path / "x.npz")["a"],
        gf.io.load_safetensors(raw)["a"],
    ):
        assert found.numpy().tobytes() == b"\1\0\1"
    gf.io.save(tmp_path / "own", {"a": gf.from_dlpack(mask)})
    assert (tmp_path / "own").read_bytes().endswith(b"\1\0\1")


def test_the_first_of_several_arrays_loads(tmp_path):
    with open(tmp_path / "x.npy", "wb") as file:
        np.save(file, np.arange(3))
        np.save(file, np.ones(2))
    assert gf.io.load_npy(tmp_path / "x.npy").tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("F8_E4M3", [2**-9, -2, 448, np.nan, -0.0]),
        ("F8_E5M2", [2**-16, -2, np.nan, np.nan, -0.0]),
        ("F8_E4M3FNUZ", [2**-10, -1, 224, 240, np.nan]),
        ("F8_E5M2FNUZ", [2**-17, -1, 49152, 57344, np.nan]),
        ("F8_E8M0", [2**-126, 2**65, 0.5, 1, 2]),
    ],
)
def test_8_bit_floats_widen(tmp_path, name, values):
    path = write_raw(tmp_path / "x", {"a": entry(name, (5,), (0, 5))}, b"\x01\xc0\x7e\x7f\x80")
    assert_same(gf.io.load_safetensors(path)["a"].to(gf.float32), np.array(values, "f4"))


def test_a_folder_gives_its_single_file_before_an_index(tmp_path):
    gf.io.save(tmp_path / "shard.safetensors", {"w": gf.tensor(1)}, metadata={"from": "shard"})
    index = json.dumps({"weight_map": {"w": "shard.safetensors"}})
    (tmp_path / "model.safetensors.index.json").write_text(index, encoding="utf-8-sig")
    assert gf.io.load_safetensors(tmp_path)["w"].item() == 1
    assert gf.io.load_metadata(tmp_path) == {"from": "shard"}
    gf.io.save(tmp_path / "model.safetensors", {"w": gf.tensor(2)}, metadata={"from": "single"})
    assert gf.io.load_safetensors(tmp_path)["w"].item() == 2
    assert gf.io.load_metadata(tmp_path) == {"from": "single"}


def test_a_batch_norms_count_may_be_missing_or_a_float():
    layer = gf.nn.BatchNorm1d(3)
    state = {name: np.full(x.shape, 7, "f2") for name, x in gf.tree.flatten_with_path(layer)}
    gf.io.load_into(layer, state)
    assert (layer.num_batches_tracked.item(), layer.weight.tolist()) == (7, [7] * 3)
    del state["num_batches_tracked"]
    gf.io.load_into(layer, state)
    assert layer.num_batches_tracked.item() == 0
    with pytest.raises(gf.DTypeError, match='"bias" is no array'):
        gf.io.load_into(layer, state | {"bias": "none"})
    assert gf.io.load_into(layer, state | {"extra": {}}, strict=False).unexpected == ["extra"]


def test_numpy_objects_records_and_long_doubles_are_refused(tmp_path):
    for value, cause in [
        ([{}], "pickle"),
        (np.zeros(1, "f4,f4"), "records"),
        (np.zeros(1, "g"), "f16"),
    ]:
        np.save(tmp_path / "x.npy", value)
        with pytest.raises(gf.FormatError, match=cause):
            gf.io.load_npy(tmp_path / "x.npy")


@pytest.mark.parametrize("save", [gf.io.save, gf.io.save_npy])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, save):
    large = gf.ones(100_000)
    save(tmp_path / "x", gf.ones(2))
    before = (tmp_path / "x").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(gf.FormatError, match="x cannot be written: File too large"):
            save(tmp_path / "x", large)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    for path, cause in [(tmp_path / "absent" / "x", "No such file"), (tmp_path, "Is a directory")]:
        with pytest.raises(gf.FormatError, match=cause):
            save(path, large)


def test_tied_weights_are_saved_once_and_load_under_either_name(tmp_path):
    shared = gf.Variable(gf.ones(2))
    tree = {"in": shared, "out": shared}
    gf.io.save(tmp_path / "x", tree)
    assert [*gf.io.load_safetensors(tmp_path / "x")] == ["in"]
    twos = gf.full((2,), 2, dtype=gf.float16)
    for tensors in ({"out": twos}, {"in": twos, "out": twos}):
        assert gf.io.load_into(tree, tensors) == ([], [])
    with pytest.raises(gf.FormatError, match="one variable, but got different values"):
        gf.io.load_into(tree, {"in": twos + 1, "out": twos})
    assert shared.tolist() == [2, 2]


def test_loading_into_a_tree_is_all_or_nothing():
    tree = {"a": gf.Variable(gf.zeros(1)), "b": gf.Variable(gf.zeros(1))}
    one = gf.ones(1)
    for tensors, error, cause in [
        ({"a": one, "c": one}, gf.FormatError, 'Missing: "b". Unexpected: "c"'),
        ({"a": one, "b": gf.ones(2)}, gf.ShapeError, r'"b" must be float32\[1\]'),
        ({"a": one, "b": gf.tensor([1])}, gf.DTypeError, "but got int64"),
    ]:
        with pytest.raises(error, match=cause):
            gf.io.load_into(tree, tensors)
        assert tree["a"].item() == 0
    assert gf.io.load_into(tree, {"a": one, "c": one}, strict=False) == (["b"], ["c"])
    assert tree["a"].item() == 1
    with pytest.raises(gf.Error, match='"0" is a tensor'):
        gf.io.load_into([one], {"0": one + 1})
    assert gf.io.load_into([one], {"0": gf.ones(1)}) == ([], [])

    meta = gf.ExecutionContext()
    meta.backend = "meta"
    with meta:
        unreal = gf.ones(1)
    with pytest.raises(gf.Error, match="meta"):
        gf.io.load_into(tree, {"a": one + 1, "b": unreal})
    assert tree["a"].item() == 1


def test_a_name_that_is_no_text_is_refused(tmp_path):
    with pytest.raises(gf.FormatError, match="valid Unicode"):
        gf.io.save(tmp_path / "file", {"\udc80": gf.ones(1)})


def test_a_member_of_an_npz_file_is_unpacked_no_further_than_its_header_says(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(1, np.uint8))
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("a.npy", (tmp_path / "a.npy").read_bytes() + bytes(1 << 20) + b"end")
    # Only a reader that got to the end would notice this.
    damaged = (tmp_path / "a.npz").read_bytes().replace(b"\0end", b"\0END")
    (tmp_path / "a.npz").write_bytes(damaged)
    with pytest.raises(gf.FormatError, match="gives 1 bytes of data, but more follow"):
        gf.io.load_npz(tmp_path / "a.npz")


def test_damage_is_found_in_a_member_of_an_npz_file_that_has_further_arrays(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("a.npy", "w") as member:
        np.save(member, np.frombuffer(b"first", np.uint8))
        np.save(member, np.zeros(1 << 17))
    assert bytes(gf.io.load_npz(tmp_path / "a.npz")["a"].tolist()) == b"first"
    (tmp_path / "a.npz").write_bytes((tmp_path / "a.npz").read_bytes().replace(b"first", b"FIRST"))
    with pytest.raises(gf.FormatError, match=r"cannot unpack .* CRC error"):
        gf.io.load_npz(tmp_path / "a.npz")
