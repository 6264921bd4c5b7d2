"""Training steps through `torch.compile`, with gradfuse and with Inductor, and eagerly.

Each runs in a fresh process with empty caches. Arguments choose models by name. The exit status
says whether gradfuse starts soon enough, and has the fastest step.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import torch
from torch import nn

# The first call of a large model is mostly PyTorch's tracing, which both backends need.
SMALL, LEAST_RATIO = ("convolutional", "transformer"), 5
SECONDS = 6


def convolutional() -> tuple[Any, Any]:
    layers: list[Any] = []
    for inputs, outputs in ((3, 32), (32, 64), (64, 128)):
        layers += [
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.MaxPool2d(2),
        ]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), nn.Linear(2048, 10))
    return model, torch.randn(32, 3, 32, 32)


def transformer() -> tuple[Any, Any]:
    blocks = [
        nn.TransformerEncoderLayer(128, 4, 512, 0.1, "gelu", batch_first=True) for _ in range(4)
    ]
    model = nn.Sequential(nn.Embedding(1000, 128), *blocks, nn.Flatten(), nn.Linear(64 * 128, 10))
    return model, torch.randint(1000, (16, 64))


def mobilenet_v2() -> tuple[Any, Any]:
    from published_models import timm

    return timm.create_model("mobilenetv2_100"), torch.randn(16, 3, 224, 224)


def minilm() -> tuple[Any, Any]:
    from published_models import Wrapped, bert

    model = Wrapped(bert(), lambda own, tokens: own(tokens).pooler_output)
    return model.train(), torch.randint(1000, 30000, (16, 128))


MODELS = {make.__name__: make for make in (convolutional, transformer, mobilenet_v2, minilm)}


def measure(name: str, backend: str) -> list[float]:
    model, x = MODELS[name]()
    # This imports PyTorch's compiler, as both backends need.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    function = model if backend == "eager" else torch.compile(model, backend=backend)
    times: list[float] = []
    while len(times) < 6 or (len(times) < 21 and sum(times[1:]) < SECONDS):
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(function(x), torch.arange(len(x)) % 10).backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [times[0], statistics.median(times[1:]), peak_mib]


def in_fresh_process(name: str, backend: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(["GRADFUSE_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"], folder)
        command = [sys.executable, __file__, "--measure", name, backend]
        return json.loads(subprocess.check_output(command, env=os.environ | caches))


def race(name: str) -> bool:
    found = {each: in_fresh_process(name, each) for each in ("gradfuse", "inductor", "eager")}
    for backend, (first, later, peak_mib) in found.items():
        figures = f"first call {first:6.2f} s, later {1e3 * later:7.1f} ms, {peak_mib:5.0f} MiB"
        print(f"{name:14} {backend:9} {figures}", flush=True)
    ratio = found["inductor"][0] / found["gradfuse"][0]
    print(f"{name:14} starts {ratio:.1f} times as quickly as with Inductor")
    starts_soon = name not in SMALL or ratio >= LEAST_RATIO
    return bool(starts_soon and min(found, key=lambda each: found[each][1]) == "gradfuse")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        passed = [race(name) for name in sys.argv[1:] or MODELS]
        sys.exit(not all(passed))
