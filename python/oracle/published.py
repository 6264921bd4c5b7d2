"""Published models, and the libraries that have their code."""

import subprocess
import sys
from pathlib import Path

import torch

try:
    import torchvision  # noqa: F401
except RuntimeError:
    # PyPI's operators do not load beside conda-forge's PyTorch. Nothing here calls them, but the
    # import needs their names.
    for name in [name for name in sys.modules if name.startswith("torchvision")]:
        del sys.modules[name]
    for name in ("nms", "qnms"):
        torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")

import timm as timm
import transformers as transformers

ROOT = Path(__file__).parents[2]


def download(model, *files):
    command = [ROOT / "scripts" / "download-model", model, *files]
    return Path(subprocess.check_output(command, text=True).strip())
