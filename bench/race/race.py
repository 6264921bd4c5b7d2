"""Races gradfuse against PyTorch and JAX. The exit status says whether it meets the targets."""

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean

import chart
import untuned
import workloads
from engines import ENGINES
from measure import WORKLOADS, Figures, measure

# The tuned engine updates its weights in place, and returns only the loss.
UNCHECKED = {"torch-eager", "torch-tuned"}


def race(workload: str, engines: list[str]) -> dict[str, Figures]:
    """The figures of the engines whose results agree with eager PyTorch's, which runs first."""
    finished: dict[str, Figures] = {}
    for engine in engines:
        try:
            own = measure(workload, engine)
            reference = finished.get("torch-eager")
            if engine not in UNCHECKED and not (reference and own.agrees_with(reference)):
                raise RuntimeError("its results are not eager PyTorch's")
        except RuntimeError as error:
            print(f"{workload:12}{engine:15}{error}", flush=True)
            continue
        finished[engine] = own
        line = f"{workload:12}{engine:15}{own.step * 1e3:9.3f} ms"
        line += f"   first {own.first:6.2f} s {own.peak_mib:5.0f} MiB"
        if own.operations:
            line += f"{own.operations / own.step / 1e9:6.0f} GFLOPS"
            line += f"{own.passed_bytes / own.step / 1e9:6.1f} GB/s"
        print(line, flush=True)
    return finished


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(WORKLOADS)}")
    parser.add_argument(
        "--untuned", action="store_true", help="run the workloads that nothing was tuned on"
    )
    parser.add_argument(
        "--quick", action="store_true", help="leave out torch.compile, which is slow to start"
    )
    parser.add_argument("--chart", type=Path, help="where to draw the ratios, as SVG")
    parser.add_argument(
        "--speed", type=float, default=0, help="the least mean ratio to the fastest peer"
    )
    parser.add_argument("--floor", type=float, default=0, help="the least ratio on any workload")
    parser.add_argument(
        "--first", type=float, default=0, help="the least mean ratio to jax.jit's first call"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    return options


def main() -> None:
    options = parse()
    names = options.names or [
        w.__name__ for w in (untuned if options.untuned else workloads).WORKLOADS
    ]
    engines = [name for name in ENGINES if not (options.quick and name == "torch-compile")]
    speeds, starts = {}, []
    for name in names:
        peers = race(name, engines)
        if "gradfuse" not in peers or "jax-jit" not in peers:
            sys.exit(f"{name} has no result to compare")
        own = peers.pop("gradfuse")
        speeds[name] = min(peer.step for peer in peers.values()) / own.step
        starts.append(peers["jax-jit"].first / own.first)

    speed, start = geometric_mean(speeds.values()), geometric_mean(starts)
    print(", ".join(f"{name} {ratio:.2f}" for name, ratio in speeds.items()))
    print(
        f"{speed:.2f} times the fastest peer; the first call is {start:.1f} times as quick as jax's"
    )
    if options.chart:
        options.chart.write_text(chart.draw("Speed of a step, over the fastest peer's", speeds))
    sys.exit(speed < options.speed or min(speeds.values()) < options.floor or start < options.first)


if __name__ == "__main__":
    main()
