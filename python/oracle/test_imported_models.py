"""Whole models beside ONNX Runtime and PyTorch, each in one graph for all sizes.

Those that come from PyTorch are small and random here. `make published` takes the published ones.
"""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.torch
import torch
from published import ROOT, download, timm, transformers

import gradfuse as gf

FREE = torch.export.Dim.DYNAMIC
COMMAND = Path(sys.executable).with_name("gradfuse")
SIZES = ["small", pytest.param("published", marks=pytest.mark.published)]


@pytest.fixture(autouse=True)
def quiet_exporters():
    torch.manual_seed(0)
    with warnings.catch_warnings():
        for kind in (DeprecationWarning, FutureWarning, UserWarning, torch.jit.TracerWarning):
            warnings.simplefilter("ignore", kind)
        yield


def assert_close(found, wanted, tolerance):
    found, wanted = np.asarray(found), np.asarray(wanted)
    assert found.shape == wanted.shape
    assert np.linalg.norm(found - wanted) <= tolerance * np.linalg.norm(wanted)


def sentences(batch, length, words=30000):
    mask = torch.arange(length) < torch.arange(length, length - batch, -1)[:, None]
    return torch.randint(words, (batch, length)), mask.long()


def minilm(name):
    return download("Xenova/all-MiniLM-L6-v2", "vocab.txt", f"onnx/{name}.onnx")


def session_for(path):
    """It runs the nodes as they are written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path, options)


def beside_onnx_runtime(path):
    """The inputs, and both lists of results, for several sizes."""
    session, compiled = (
        session_for(path),
        gf.compile(gf.onnx.load(path), dynamic=True, fullgraph=True),
    )
    for batch, length in ((2, 9), (5, 31), (3, 64)):
        tokens, mask = (x.numpy() for x in sentences(batch, length))
        named = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * mask}
        found, _ = gf.tree.flatten(compiled({key: gf.tensor(x) for key, x in named.items()}))
        yield named, [x.numpy() for x in found], session.run(None, named)
    assert compiled.stats().captures == 1


def test_minilm():
    for _, [found], [wanted] in beside_onnx_runtime(minilm("model") / "onnx" / "model.onnx"):
        assert_close(found, wanted, 1e-5)


def test_quantised_minilm(tmp_path):
    """One value that rounds the other way changes all later layers, so ONNX Runtime's results with
    and without its optimisations differ by a tenth. The first products can be compared exactly."""
    model = onnx.load(minilm("model_quantized") / "onnx" / "model_quantized.onnx")
    products = [node.output[0] for node in model.graph.node if node.op_type == "MatMulInteger"]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in products[:3])
    onnx.save(model, tmp_path / "model.onnx")
    unquantised = session_for(minilm("model") / "onnx" / "model.onnx")
    for named, found, wanted in beside_onnx_runtime(tmp_path / "model.onnx"):
        for own, theirs in zip(found[1:], wanted[1:], strict=True):
            assert np.mean((own == theirs).all(-1)) > 0.9
        [truth] = unquantised.run(None, named)
        own_error, their_error = (np.linalg.norm(x[0] - truth) for x in (found, wanted))
        assert own_error == pytest.approx(their_error, rel=0.1)
        assert np.linalg.norm(found[0] - wanted[0]) < their_error


def test_the_example_fine_tunes_minilm(tmp_path):
    example = ROOT / "build" / "release" / "examples" / "minilm"
    words = subprocess.check_output(
        [example, "--model", minilm("model")], cwd=tmp_path, text=True
    ).split()
    before, after = (int(words[words.index(when) + 1]) for when in ("before:", "after:"))
    assert after >= before + 4
    tokens = gf.ones(1, 5, dtype=gf.int64)
    assert gf.load_program(tmp_path / "minilm.gfp")(tokens, tokens, 0 * tokens).shape == (1, 5, 384)


class FirstOutput(torch.nn.Module):
    def __init__(self, model, **options):
        super().__init__()
        self.model, self.options = model.eval(), options

    def forward(self, x, mask=None):
        masks = {} if mask is None else {"attention_mask": mask}
        return self.model(x, **masks, **self.options)[0]


def built(kind, size, name, **small):
    if size == "small":
        return kind(kind.config_class(**small))
    return kind.from_pretrained(
        download(name, "config.json", "model.safetensors"), dtype=torch.float32
    )


def resnet(size):
    if size == "small":
        model = timm.models.ResNet(
            timm.models.resnet.Bottleneck,
            (1, 1, 1, 1),
            channels=(8, 8, 16, 16),
            zero_init_last=False,
        )
    else:
        model = timm.create_model("resnet50")
        folder = download("timm/resnet50.a1_in1k", "model.safetensors")
        model.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))
    return model, [(torch.randn(n, 3, 224, 224),) for n in (2, 4, 5)], [0]


def vit(size):
    small = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "intermediate_size": 48,
    }
    model = built(
        transformers.ViTForImageClassification, size, "google/vit-base-patch16-224", **small
    )
    return FirstOutput(model), [(torch.randn(n, 3, 224, 224),) for n in (2, 4)], [0]


def whisper(size):
    small = {
        "d_model": 24,
        "encoder_layers": 2,
        "decoder_layers": 1,
        "encoder_ffn_dim": 32,
        "max_source_positions": 50,
    }
    model = built(transformers.WhisperModel, size, "openai/whisper-tiny", **small).encoder
    frames = 2 * model.config.max_source_positions
    return FirstOutput(model), [(torch.randn(n, 80, frames),) for n in (2, 3)], [0]


def smollm(size):
    small = {
        "hidden_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
    }
    model = built(
        transformers.LlamaForCausalLM,
        size,
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        intermediate_size=64,
        **small,
    )
    return (
        FirstOutput(model, use_cache=False),
        [sentences(2, 7), sentences(3, 20), sentences(4, 33)],
        [0, 1],
    )


def exported(path, model, example, axes, dynamo):
    names = ["x", "mask"][: len(example)]
    free = {name: {axis: ("batch", "length")[axis] for axis in axes} for name in names}
    options = {"dynamic_shapes": free} if dynamo else {"dynamic_axes": free}
    torch.onnx.export(
        model.eval(), example, path, input_names=names, dynamo=dynamo, verbose=False, **options
    )
    return path


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("way", ["from_torch", "onnx"])
@pytest.mark.parametrize("architecture", [resnet, vit, whisper, smollm])
def test_architectures(architecture, way, size, tmp_path):
    model, examples, axes = architecture(size)
    if way == "from_torch":
        ours = gf.from_torch(
            model.eval(), examples[0], [dict.fromkeys(axes, FREE)] * len(examples[0])
        )
        assert ours.state_dict().keys() == model.state_dict().keys()
    else:
        ours = gf.onnx.load(
            exported(tmp_path / "model.onnx", model, examples[0], axes, dynamo=True)
        )
    compiled = gf.compile(ours, dynamic=True, fullgraph=True)
    for inputs in examples:
        with torch.no_grad():
            assert_close(compiled(*map(gf.tensor, inputs)), model(*inputs), 1e-4)
    assert compiled.stats().captures == 1


@pytest.mark.parametrize("size", SIZES)
def test_an_emitted_resnet_classifies_a_picture_in_c(size, tmp_path):
    model, examples, axes = resnet(size)
    path = exported(tmp_path / "resnet50.onnx", model, examples[0], axes, dynamo=False)
    subprocess.run([COMMAND, "emit", path, tmp_path / "resnet.o"], check=True)
    source = ROOT / "examples" / "plain_c" / "image.c"
    subprocess.run(
        ["cc", "-Wall", "-Werror", "-I.", source, "resnet.o", "-lm"], cwd=tmp_path, check=True
    )
    rows, columns = np.mgrid[:224, :224]
    pixels = np.uint8(
        [128 + 127 * np.sin(rows / (7 + i) + np.cos(columns / 23) * i) for i in range(3)]
    )
    picture = b"P6\n224 224\n255\n" + pixels.transpose(1, 2, 0).tobytes()
    words = subprocess.check_output(tmp_path / "a.out", input=picture).decode().split()
    mean, deviation = (
        np.reshape(x, (3, 1, 1))
        for x in (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    )
    wanted = model(torch.tensor((pixels / 255 - mean) / deviation).float()[None]).softmax(1)
    assert words[1] == f"{wanted.argmax()},"
    assert float(words[-1]) == pytest.approx(wanted.max().item(), abs=2e-4)
