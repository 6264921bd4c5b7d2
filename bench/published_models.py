"""Published models as PyTorch modules and as ONNX files, with inputs of real sizes.

The files are exported once, into build/models/onnx.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

sys.path.append(str(Path(__file__).parents[1] / "python" / "oracle"))
from published import ROOT, download, transformers
from published import timm as timm

TOKENS, PROMPT, POSITION = 32, 256, 512
Inputs = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Model:
    file: Path
    # It takes the inputs in order. A quantised model has none.
    module: torch.nn.Module | None
    # The inputs of each case, by its label.
    cases: dict[str, Inputs]
    tolerance: float = 1e-3


class Wrapped(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model.eval(), call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.model, *inputs)


def pretrained(kind: Any, name: str) -> Any:
    folder = download(name, "config.json", "model.safetensors")
    return kind.from_pretrained(folder, dtype=torch.float32)


def exported(name: str, module: torch.nn.Module, example: Inputs, free: int | None) -> Path:
    """Axis `free` of each input may have any size."""
    path: Path = ROOT / "build" / "models" / "onnx" / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        shapes = None if free is None else [tuple({free: "size"} for _ in example)]
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                module.eval(),
                tuple(example.values()),
                path,
                input_names=list(example),
                dynamic_shapes=shapes,
                verbose=False,
            )
    return path


def batches(make: Callable[[int], Inputs]) -> dict[str, Inputs]:
    return {f"batch {size}": make(size) for size in (1, 16)}


def sentences(batch: int) -> Inputs:
    tokens = torch.randint(1000, 30000, (batch, TOKENS))
    return {"input_ids": tokens, "attention_mask": 0 * tokens + 1, "token_type_ids": 0 * tokens}


def bert() -> Any:
    return pretrained(transformers.BertModel, "sentence-transformers/all-MiniLM-L6-v2")


def minilm_file(name: str) -> Path:
    return Path(download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"), "onnx", f"{name}.onnx")


def minilm() -> Model:
    module = Wrapped(bert(), lambda model, *inputs: model(*inputs)[0])
    return Model(minilm_file("model"), module, batches(sentences))


def minilm_quantised() -> Model:
    # One value that rounds the other way changes all later layers.
    return Model(minilm_file("model_quantized"), None, batches(sentences), tolerance=0.3)


def of_batches(name: str, module: torch.nn.Module, *shape: int) -> Model:
    path = exported(name, module, {"x": torch.randn(2, *shape)}, 0)
    return Model(path, module, batches(lambda size: {"x": torch.randn(size, *shape)}))


def convolutional(name: str, model: Any) -> Model:
    """PyTorch is fastest with channels last."""
    found = of_batches(name, Wrapped(model, lambda own, x: own(x)), 3, 224, 224)
    model.to(memory_format=torch.channels_last)
    return found


def resnet50() -> Model:
    model = timm.create_model("resnet50")
    folder = download("timm/resnet50.a1_in1k", "model.safetensors")
    model.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))
    return convolutional("resnet50", model)


def mobilenet_v2() -> Model:
    """Its weights are random, and its norms have seen one batch."""
    torch.manual_seed(0)
    model = timm.create_model("mobilenetv2_100", bn_momentum=1.0)
    with torch.no_grad():
        model(torch.randn(8, 3, 224, 224))
    return convolutional("mobilenet_v2", model)


def vit() -> Model:
    model = pretrained(transformers.ViTForImageClassification, "google/vit-base-patch16-224")
    return of_batches("vit", Wrapped(model, lambda own, x: own(x)[0]), 3, 224, 224)


def whisper_encoder() -> Model:
    model = pretrained(transformers.WhisperModel, "openai/whisper-tiny").encoder
    return of_batches("whisper_encoder", Wrapped(model, lambda own, x: own(x)[0]), 80, 3000)


def smollm2() -> Any:
    return pretrained(transformers.LlamaForCausalLM, "HuggingFaceTB/SmolLM2-135M-Instruct")


def next_logits(model: Any, tokens: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The logits of the last token, and then the keys and values of each layer."""
    cache = transformers.DynamicCache()
    for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(keys, values, layer)
    logits = model(tokens, past_key_values=cache, logits_to_keep=1).logits
    return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def smollm2_prefill() -> Model:
    module, inputs = Wrapped(smollm2(), next_logits), {"tokens": torch.randint(40000, (1, PROMPT))}
    path = exported("smollm2_prefill", module, inputs, None)
    return Model(path, module, {f"{PROMPT} tokens": inputs})


def smollm2_decode() -> Model:
    module = Wrapped(smollm2(), next_logits)
    with torch.no_grad():
        _, *past = module(torch.randint(40000, (1, POSITION)))
    inputs = {"tokens": torch.tensor([[42]])}
    inputs |= {f"past{i}": part.contiguous() for i, part in enumerate(past)}
    path = exported("smollm2_decode", module, inputs, None)
    return Model(path, module, {f"at {POSITION}": inputs})


MODELS = {
    make.__name__: make
    for make in (
        *(minilm, minilm_quantised, resnet50, mobilenet_v2, vit, whisper_encoder),
        *(smollm2_prefill, smollm2_decode),
    )
}
