"""The first training step through `torch.compile`, with gradfuse and with Inductor.

Each runs in a fresh process with empty caches. The step includes the backward pass.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import torch
from torch import nn

LEAST_RATIO = 5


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


MODELS = {"convolutional": convolutional, "transformer": transformer}


def measure(name: str, backend: str) -> list[float]:
    model, x = MODELS[name]()
    # This imports PyTorch's compiler, as both backends need.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    function = model if backend == "eager" else torch.compile(model, backend=backend)
    times = []
    for _ in range(21):
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(function(x), torch.arange(len(x)) % 10).backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return [times[0], statistics.median(times[1:])]


def in_fresh_process(name: str, backend: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(["GRADFUSE_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"], folder)
        command = [sys.executable, __file__, name, backend]
        return json.loads(subprocess.check_output(command, env=os.environ | caches))


def main() -> bool:
    ratios = []
    for name in MODELS:
        found = {each: in_fresh_process(name, each) for each in ("gradfuse", "inductor", "eager")}
        for backend, (first, later) in found.items():
            print(f"{name:14} {backend:9} first call {first:6.2f} s, later {1e3 * later:6.1f} ms")
        ratios.append(found["inductor"][0] / found["gradfuse"][0])
        print(f"{name:14} starts {ratios[-1]:.1f} times as quickly as with Inductor")
    return bool(min(ratios) >= LEAST_RATIO)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(*sys.argv[1:])))
    else:
        sys.exit(0 if main() else 1)
