"""Runs the random programs of a range of seeds, and prints those that fail, shrunk."""

import argparse
import os
import resource
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from subprocess import PIPE, run

from .comparison import Verdict, compare
from .devices import factories_on
from .generator import GENERATORS, generate
from .shrinking import shrink
from .sparsity import compare_sparse

BATCH = 250
# A few programs outgrow the reference, which should then raise and not be killed.
MOST_BYTES = 4 << 30


def outcome_of(program, compare):
    verdict = compare(program)
    if verdict is None:
        return "unsuited"
    if verdict.mismatch:
        small = shrink(program, lambda candidate: (compare(candidate) or Verdict()).mismatch)
        print(f"\n{small}\n# {compare(small).mismatch}", file=sys.stderr, flush=True)
    return "mismatch" if verdict.mismatch else "unstable" if verdict.unstable else "agree"


def run_here(seeds, kind, compare, device):
    """Writes a line before and after each program, so that a crash is put down to its seed."""
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    for seed in seeds:
        print("started", flush=True)
        program = generate(seed, kind)
        with factories_on(device) if device else nullcontext():
            print(outcome_of(program, compare))


def run_apart(seeds, kind, sparse, device):
    outcomes = Counter()
    while seeds:
        arguments = [str(len(seeds)), "--first", str(seeds[0]), "--here"]
        arguments += ["--kind", kind] if kind else []
        arguments += ["--sparse"] if sparse else []
        arguments += ["--device", device] if device else []
        done = run([sys.executable, "-m", __package__, *arguments], stdout=PIPE, text=True)
        lines = Counter(done.stdout.split())
        started = lines.pop("started")
        outcomes += lines
        if done.returncode != 0:
            print(f"\n# seed {seeds[started - 1]} ended with {done.returncode}", file=sys.stderr)
            outcomes["crash"] += 1
        seeds = seeds[started:]
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=20_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--here", action="store_true", help="run in this process, for a debugger")
    parser.add_argument("--kind", choices=GENERATORS, help="make every program of this kind")
    parser.add_argument(
        "--sparse", action="store_true", help="compare sparse derivatives with dense"
    )
    parser.add_argument("--device", help="run them on a GPU, such as cuda")
    parser.add_argument("--print", action="store_true", help="print the programs, and run none")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    if options.print:
        return print(*(generate(seed, options.kind) for seed in seeds), sep="\n\n")
    if options.here:
        return run_here(
            seeds, options.kind, compare_sparse if options.sparse else compare, options.device
        )
    batches = [seeds[i : i + BATCH] for i in range(0, len(seeds), BATCH)]
    outcomes = Counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for counts in pool.map(
            partial(run_apart, kind=options.kind, sparse=options.sparse, device=options.device),
            batches,
        ):
            outcomes += counts
            print(", ".join(f"{count} {name}" for name, count in outcomes.items()), flush=True)
    return 1 if outcomes["mismatch"] or outcomes["crash"] else 0


sys.exit(main())
