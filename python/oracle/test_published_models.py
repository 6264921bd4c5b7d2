"""The examples give the numbers of transformers and timm, from the same published weights."""

import hashlib
import json
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from published import ROOT, download, timm, transformers

GPT2 = ROOT / "build" / "release" / "examples" / "gpt2"
TEXT = "It's 9:45 — and they'll say “héllo”,  twice.\n\n"
TEXT += "\tПривет, 世界! ٣٤ नमस्ते 🙂<|endoftext|> The end "


@pytest.fixture(scope="module")
def folder():
    return download(
        "distilbert/distilgpt2", "config.json", "vocab.json", "merges.txt", "model.safetensors"
    )


def gpt2(folder, *arguments):
    return subprocess.run(
        [GPT2, *arguments, "--model", folder], capture_output=True, text=True, errors="replace"
    )


def test_gpt2_has_the_tokens_logits_and_gradients_of_transformers(folder, tmp_path):
    assert gpt2(folder, "inspect", TEXT, tmp_path / "found").stderr == ""
    found = safetensors.torch.load_file(tmp_path / "found")
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt").input_ids
    assert found["0.tokens"].tolist() == tokens.tolist()
    model = transformers.GPT2LMHeadModel.from_pretrained(folder).eval()
    result = model(tokens, labels=tokens)
    result.loss.backward()
    torch.testing.assert_close(found["0.logits"], result.logits, rtol=1e-5, atol=1e-3)
    for name, parameter in model.transformer.named_parameters():
        assert (found["1." + name] - parameter.grad).norm() < 1e-3 * parameter.grad.norm(), name


@pytest.mark.parametrize("prompt", ["The best way to learn is", "One"])
def test_gpt2_writes_the_greedy_text_of_transformers(folder, prompt):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.GPT2LMHeadModel.from_pretrained(folder)
    tokens = model.generate(
        **tokenizer(prompt, return_tensors="pt"), max_new_tokens=40, do_sample=False
    )
    assert (
        gpt2(folder, "generate", prompt).stdout
        == tokenizer.decode(tokens[0], skip_special_tokens=True) + "\n"
    )


@pytest.mark.parametrize(
    "setting",
    [
        {"scale_attn_by_inverse_layer_idx": True},
        {"scale_attn_weights": False},
        {"tie_word_embeddings": False},
        {"n_inner": 24},
        {"activation_function": "gelu"},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_gpt2_follows_the_settings_of_a_folder_that_transformers_saved(folder, tmp_path, setting):
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        n_layer=3, n_head=2, n_embd=16, initializer_range=0.3, **setting
    )
    model = transformers.GPT2LMHeadModel(config).eval()
    model.save_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert gpt2(tmp_path, "inspect", TEXT, tmp_path / "found").stderr == ""
    found = safetensors.torch.load_file(tmp_path / "found")
    assert found["0.tokens"].tolist() == [tokenizer(TEXT).input_ids]
    wanted = model(found["0.tokens"]).logits
    torch.testing.assert_close(found["0.logits"], wanted, rtol=0, atol=1e-4)


@pytest.fixture(scope="module")
def small(folder, tmp_path_factory):
    """A model with the same vocabulary, whose checkpoints are quick to write."""
    own = tmp_path_factory.mktemp("small")
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=16, n_positions=32)
    transformers.GPT2LMHeadModel(config).save_pretrained(own, max_shard_size="1MB")
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(folder / name, own)
    return own


def training(text, checkpoint):
    return [
        "train",
        text,
        "--checkpoint",
        checkpoint,
        "--steps=60",
        "--save-every=7",
        "--length=16",
        "--lr=0.02",
    ]


def test_a_run_that_is_killed_resumes_to_the_same_bits_from_any_form_of_its_text(small, tmp_path):
    (tmp_path / "plain").write_text(TEXT * 5)
    windows = (TEXT * 5).replace("\n", "\r\n")
    (tmp_path / "marked").write_bytes(windows.encode("utf-8-sig"))
    (tmp_path / "wide").write_bytes(windows.encode("utf-16"))
    report = gpt2(small, *training(tmp_path / "plain", tmp_path / "whole")).stdout.split()
    assert float(report[-1]) < float(report[3]) / 2

    command = [GPT2, *training(tmp_path / "marked", tmp_path / "resumed"), "--model", small]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
    assert 0 < safetensors.torch.load_file(tmp_path / "resumed")["steps_done"] < 60
    assert gpt2(small, *training(tmp_path / "wide", tmp_path / "resumed")).returncode == 0
    assert (
        len(
            {
                hashlib.sha256((tmp_path / name).read_bytes()).digest()
                for name in ("whole", "resumed")
            }
        )
        == 1
    )
    tuned = gpt2(small, "generate", "say", "--checkpoint", tmp_path / "whole", "--tokens=8").stdout
    assert set(tuned) <= set(TEXT + "\ufffd")
    assert tuned != gpt2(small, "generate", "say", "--tokens=8").stdout


def test_gpt2_names_what_is_wrong_with_its_input(small, tmp_path):
    (tmp_path / "latin").write_bytes("café au lait".encode("latin-1"))
    (tmp_path / "short").write_text("Too short.")
    assert "is not UTF-8 text: see byte 3" in gpt2(small, "train", tmp_path / "latin").stderr
    assert "the text has 3 tokens" in gpt2(small, "train", tmp_path / "short").stderr
    assert "has room for 2" in gpt2(small, "generate", "a b c", "--tokens=30").stderr
    assert "vocab.json cannot be opened" in gpt2(tmp_path, "generate", "a").stderr


def test_resnet_has_the_logits_of_timm(tmp_path):
    folder = download("timm/resnet18.a1_in1k", "model.safetensors", "config.json")
    rows, columns = np.mgrid[:300, :421]
    pixels = [128 + 127 * np.sin(rows / (7 + i) + np.cos(columns / 23) * i) for i in range(3)]
    image = Image.fromarray(np.stack(pixels, -1).astype(np.uint8))
    image.save(tmp_path / "waves.png")

    model = timm.create_model("resnet18").eval()
    model.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))
    settings = timm.data.resolve_data_config(
        pretrained_cfg=json.loads((folder / "config.json").read_text())["pretrained_cfg"]
    )
    wanted = model(timm.data.create_transform(**settings)(image)[None])[0].detach()
    example = ROOT / "examples" / "resnet.py"
    found = runpy.run_path(str(example))["classify"](folder, tmp_path / "waves.png")
    np.testing.assert_allclose(found.numpy(), wanted, rtol=0, atol=1e-4)
    printed = subprocess.check_output(
        [sys.executable, example, folder, tmp_path / "waves.png"], text=True
    )
    assert printed.split()[2] == str(wanted.argmax().item())
