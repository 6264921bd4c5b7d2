"""Files as people save them, and as they get damaged."""

import shutil

import numpy as np
import onnx
import pytest
from onnx_text import dense, dense_by_hand, floats, loaded, parsed, saved

import gradfuse as gf

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def assert_dense(path):
    np.testing.assert_allclose(gf.onnx.load(path)(floats(4, 3)), dense_by_hand(floats(4, 3)), 1e-5)


def with_external_data(folder, **changes):
    folder.mkdir(exist_ok=True)
    path = folder / "model.onnx"
    onnx.save(dense(), path, save_as_external_data=True, location="data", size_threshold=0)
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = changes.get(entry.key, entry.value)
    return saved(folder, model)


def test_external_data_is_copied(tmp_path):
    path = with_external_data(tmp_path)
    model = gf.onnx.load(path)
    (tmp_path / "data").write_bytes(b"")
    np.testing.assert_allclose(model(floats(4, 3)), dense_by_hand(floats(4, 3)), 1e-5)


def test_a_cache_may_link_both_files_to_its_store(tmp_path):
    with_external_data(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name, blob in (("model.onnx", "1f"), ("data", "2e")):
        shutil.move(tmp_path / "blobs" / name, tmp_path / "blobs" / blob)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    assert_dense(tmp_path / "snapshot" / "model.onnx")


def test_a_bare_name_finds_the_data_in_the_working_folder(tmp_path, monkeypatch):
    with_external_data(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert_dense("model.onnx")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"location": "gone"}, '"gone", which is missing'),
        ({"location": "../outside"}, "outside the model's folder"),
        ({"location": "link"}, "outside the model's folder"),
        ({"location": "OUTSIDE"}, "outside the model's folder"),
        ({"location": "pointer"}, "Git LFS pointer"),
        ({"offset": "30"}, "is cut short"),
        ({"offset": "-1"}, "which is no number"),
        ({"length": "8"}, "has 8 bytes of data"),
    ],
)
def test_bad_external_data(tmp_path, changes, message):
    (tmp_path / "outside").write_bytes(bytes(100))
    changes = {
        key: value.replace("OUTSIDE", str(tmp_path / "outside")) for key, value in changes.items()
    }
    path = with_external_data(tmp_path / "own", **changes)
    (tmp_path / "own" / "link").symlink_to("../outside")
    (tmp_path / "own" / "pointer").write_bytes(LFS)
    with pytest.raises(gf.FormatError, match=message):
        gf.onnx.load(path)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is empty"),
        (LFS, "Git LFS pointer"),
        (b"<!DOCTYPE html><html>Not found</html>", "HTML"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (dense().SerializeToString()[:60], "cut short"),
        (b"\x3f" * 9 + b"\xff", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_model(tmp_path, contents, message):
    (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(gf.FormatError, match=message):
        gf.onnx.load(tmp_path / "model.onnx")


def test_a_file_above_the_limit_of_the_format(tmp_path):
    with open(tmp_path / "model.onnx", "wb") as file:
        file.truncate(2**31)
    with pytest.raises(gf.FormatError, match="under 2 GiB"):
        gf.onnx.load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("sizes", "message"),
    [([2**40], "but its sizes need"), ([2**40, 2**40], "impossibly large"), ([-3, 2], "negative")],
)
def test_sizes_that_the_data_does_not_have(tmp_path, sizes, message):
    model = dense()
    model.graph.initializer[0].dims[:] = sizes
    with pytest.raises(gf.FormatError, match=message):
        gf.onnx.load(saved(tmp_path, model))


def test_a_sparse_weight(tmp_path):
    model = dense()
    values = onnx.numpy_helper.from_array(floats(2), model.graph.initializer.pop().name)
    indices = onnx.numpy_helper.from_array(np.arange(2))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2]))
    assert_dense(saved(tmp_path, model))
    model.graph.sparse_initializer[0].dims[:] = [2**40]
    with pytest.raises(gf.FormatError, match="too large"):
        gf.onnx.load(saved(tmp_path, model))


def test_nodes_in_any_order_and_initializers_among_the_inputs(tmp_path):
    model = dense()
    model.graph.node.reverse()
    model.graph.input.append(onnx.helper.make_tensor_value_info("bias", 1, [2]))
    assert_dense(saved(tmp_path, model))


def calling(name, other):
    return f'<domain: "own", opset_import: ["" : 21, "own" : 1]> {name} (x) => (y) {{ {other} }}'


MAIN = "g (float[2] x) => (float[2] y) "


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MAIN + "{ a = Add(x, y)\n y = Neg(a) }", "has a cycle in its graph"),
        (MAIN + "{ y = own.f(x) }" + calling("f", "y = own.f(x)"), '"f" calls itself'),
        (MAIN + "{ y = Neg(z) }", '"z", which nothing defines'),
        (MAIN + "{ y = Neg(x)\n y = Abs(x) }", '"y" twice'),
        (
            MAIN
            + "{ y = own.f0(x) }"
            + "".join(
                calling(f"f{i}", f"a = own.f{i + 1}(x)\n y = own.f{i + 1}(a)") for i in range(40)
            )
            + calling("f40", "y = Neg(x)"),
            "too large",
        ),
        (
            MAIN
            + "{ y = own.f0(x) }"
            + "".join(calling(f"f{i}", f"y = own.f{i + 1}(x)") for i in range(99)),
            "over 64 deep",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_graphs_that_cannot_be_linked(tmp_path, text, message):
    with pytest.raises(gf.FormatError, match=message):
        loaded(tmp_path, text)


def test_one_message_names_all_that_is_not_supported(tmp_path):
    text = """g (float[2] x, string[1] words) => (float[2] y) {
        [first] a = own.Magic(x)
        [second] b = own.Magic(a)
        [text] c = Cast<to = 8>(b)
        y = If(c) <then_branch = t () => (d) { [inner] d = StringConcat(words, words) },
                   else_branch = e () => (f) { f = Neg(x) }>
    }"""
    with pytest.raises(gf.FormatError) as raised:
        loaded(tmp_path, text)
    assert str(raised.value).splitlines()[1:] == [
        '  Cast to strings or an unknown type: "text"',
        '  an input or an output of the type string: "words"',
        '  the operator StringConcat: "inner"',
        '  the operator own.Magic: "first", "second"',
    ]


@pytest.mark.parametrize("opset", [6, 99])
def test_an_unknown_operator_set(tmp_path, opset):
    with pytest.raises(gf.FormatError, match=f"version {opset} of the operator set"):
        loaded(tmp_path, MAIN + "{ y = Neg(x) }", opset)


@pytest.mark.parametrize("name", ["forward", "_own_phase", "a.b/c::d", "重み\n\x1b[0m"])
def test_a_weight_may_have_any_name(tmp_path, name):
    model = dense()
    model.graph.initializer[0].name = model.graph.node[0].input[1] = name
    assert_dense(saved(tmp_path, model))
    module = gf.onnx.load(tmp_path / "model.onnx").eval()
    gf.io.save(tmp_path / "weights", module)
    assert set(gf.io.load_safetensors(tmp_path / "weights")) == {name, "bias"}


def test_a_name_that_is_not_text_is_refused(tmp_path):
    data = parsed(MAIN + "{ y = Add(x, www) }", www=floats(2)).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(data.replace(b"www", b"w\xffw"))
    with pytest.raises(gf.FormatError, match="not UTF-8"):
        gf.onnx.load(tmp_path / "model.onnx")
