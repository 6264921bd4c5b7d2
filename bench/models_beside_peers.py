"""Published models from ONNX files, beside ONNX Runtime and PyTorch. The three take turns.

Arguments choose models by name. The exit status says whether the leads over the faster peer reach
their targets.
"""

import statistics
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import torch
from published_models import MODELS, Inputs, Model
from turns import medians

import gradfuse as gf

MEAN_LEAD, LEAST_LEAD = 1.2, 0.95
ROUNDS = 5


def calls_of(model: Model, session: Any, imported: Any, inputs: Inputs) -> list[Callable[[], Any]]:
    arrays = {name: x.numpy() for name, x in inputs.items()}
    tensors = {name: gf.tensor(x) for name, x in arrays.items()}
    compiled = gf.compile(imported, fullgraph=True)
    found, wanted = gf.tree.flatten(compiled(tensors))[0][0].numpy(), session.run(None, arrays)[0]
    if not np.linalg.norm(found - wanted) <= model.tolerance * np.linalg.norm(wanted):
        sys.exit(f"{model.file} gives another result than in ONNX Runtime")
    calls: list[Callable[[], Any]] = [lambda: compiled(tensors), lambda: session.run(None, arrays)]
    if module := model.module:
        calls.append(torch.inference_mode()(lambda: module(*inputs.values())))
    return calls


def race(name: str) -> list[float]:
    model = MODELS[name]()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = gf.get_num_threads()
    session, imported = onnxruntime.InferenceSession(model.file, options), gf.onnx.load(model.file)
    leads = []
    for label, inputs in model.cases.items():
        ours, *theirs = medians(calls_of(model, session, imported, inputs), ROUNDS)
        leads.append(min(theirs) / ours)
        figures = "".join(f"{1e3 * seconds:14.2f}" for seconds in (ours, *theirs))
        print(f"{name + ', ' + label:30}{figures:42}{leads[-1]:8.2f}", flush=True)
    return leads


def main() -> None:
    torch.set_num_threads(gf.get_num_threads())
    print(f"{'a call, ms':30}{'gradfuse':>14}{'ONNX Runtime':>14}{'PyTorch':>14}{'lead':>8}")
    leads = [lead for name in sys.argv[1:] or MODELS for lead in race(name)]
    mean = statistics.geometric_mean(leads)
    print(f"{mean:.2f} times the faster peer in geometric mean, and at least {min(leads):.2f}")
    sys.exit(mean < MEAN_LEAD or min(leads) < LEAST_LEAD)


if __name__ == "__main__":
    main()
