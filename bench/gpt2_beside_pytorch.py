"""Runs examples/gpt2, and then the same work in PyTorch with transformers, each in a new process.

The arguments are the example's binary and the model's folder.
"""

import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

PROMPT, TOKENS = "The best way to learn is", 100
BATCH, LENGTH, STEPS = 4, 128, 8
TEXT = Path(__file__).parents[1] / "docs" / "architecture.md"


def report(what: str, count: int, work: Callable[[], None]) -> None:
    seconds = []
    for _ in range(count):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(
        f"{1e3 * statistics.median(seconds):.1f} ms a {what}, in at most {peak} MiB",
        file=sys.stderr,
    )


def in_pytorch(task: str, folder: str) -> None:
    # transformers would load torchvision, which is not needed and counts toward the memory.
    sys.modules["torchvision"] = None  # type: ignore[assignment]
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.GPT2LMHeadModel.from_pretrained(folder).train(task == "train")
    latest, past = tokenizer(PROMPT, return_tensors="pt").input_ids, None

    def advance() -> None:
        nonlocal latest, past
        with torch.inference_mode():
            result = model(latest, past_key_values=past)
        latest, past = result.logits[:, -1:].argmax(-1), result.past_key_values

    if task == "generate":
        return report("token", TOKENS, advance)
    rows = torch.tensor(tokenizer(TEXT.read_text()).input_ids[: BATCH * (LENGTH + 1)]).reshape(
        BATCH, -1
    )
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5, fused=True)

    def step() -> None:
        logits = model(rows[:, :-1], use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())
        del logits
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()

    report("step", STEPS, step)


def main(binary: str, folder: str) -> None:
    tasks = {
        "generate": [PROMPT, f"--tokens={TOKENS}"],
        "train": [str(TEXT), f"--steps={STEPS}", f"--batch-size={BATCH}", f"--length={LENGTH}"],
    }
    for task, arguments in tasks.items():
        for name, command in (
            ("gradfuse", [binary, task, *arguments, "--model", folder]),
            ("PyTorch", [sys.executable, __file__, task, folder]),
        ):
            printed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            print(f"{task:10}{name:10}{printed.splitlines()[-1]}", flush=True)


if __name__ == "__main__":
    (in_pytorch if sys.argv[1] in ("generate", "train") else main)(*sys.argv[1:])
