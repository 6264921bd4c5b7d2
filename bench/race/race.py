"""Races gradfuse against PyTorch and JAX. The exit status says whether it meets the targets."""

import argparse
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean

import chart
import networks
import science
import untuned
import workloads
from engines import ENGINES
from measure import WORKLOADS, Figures, measure
from parts import Workload

# The tuned engine updates its weights in place, and returns only the loss.
UNCHECKED = {"torch-eager", "torch-tuned"}


@dataclass
class Suite:
    """Workloads, and the least ratios that they must reach. The options explain each."""

    names: list[str]
    speed: float = 0
    floor: float = 0
    first: float = 0


def names_of(listed: list[Workload]) -> list[str]:
    return [workload.__name__ for workload in listed]


SUITES = {
    "main": Suite(names_of(workloads.WORKLOADS)),
    "science": Suite(names_of(science.WORKLOADS), speed=4, floor=0.9, first=3),
    "layers": Suite(names_of(networks.WORKLOADS), speed=1.6, floor=0.95, first=2),
    "untuned": Suite(names_of(untuned.WORKLOADS)),
}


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
            print(f"{workload:18}{engine:15}{error}", flush=True)
            continue
        finished[engine] = own
        line = f"{workload:18}{engine:15}{own.step * 1e3:9.3f} ms"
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
        "--suite", choices=SUITES, help="run this one alone, instead of main, science and layers"
    )
    parser.add_argument(
        "--untuned",
        action="store_const",
        dest="suite",
        const="untuned",
        help="run the workloads that nothing was tuned on",
    )
    parser.add_argument(
        "--quick", action="store_true", help="leave out torch.compile, which is slow to start"
    )
    parser.add_argument(
        "--chart",
        type=Path,
        help="where to draw the ratios, as SVG; a later suite adds its name, as in a-science.svg",
    )
    targets = parser.add_argument_group("targets", "Each replaces that of every suite that runs.")
    targets.add_argument("--speed", type=float, help="the least mean ratio to the fastest peer")
    targets.add_argument("--floor", type=float, help="the least ratio on any workload")
    targets.add_argument("--first", type=float, help="the least mean ratio to jax.jit's first call")
    options = parser.parse_args()
    if unknown := set(options.names) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    return options


def choose(options: argparse.Namespace) -> dict[str, Suite]:
    if options.names:
        # A suite's means say nothing about a few of its workloads, so these have no targets.
        suites = {"chosen": Suite(options.names)}
    else:
        titles = [options.suite] if options.suite else ["main", "science", "layers"]
        suites = {title: SUITES[title] for title in titles}
    targets = {key: getattr(options, key) for key in ("speed", "floor", "first")}
    given = {key: least for key, least in targets.items() if least is not None}
    return {title: replace(suite, **given) for title, suite in suites.items()}


def run(title: str, suite: Suite, engines: list[str], drawing: Path | None) -> bool:
    """Whether the suite meets its targets."""
    speeds, starts = {}, []
    for name in suite.names:
        peers = race(name, engines)
        if "gradfuse" not in peers or "jax-jit" not in peers:
            sys.exit(f"{name} has no result to compare")
        own = peers.pop("gradfuse")
        speeds[name] = min(peer.step for peer in peers.values()) / own.step
        starts.append(peers["jax-jit"].first / own.first)

    speed, start = geometric_mean(speeds.values()), geometric_mean(starts)
    worst = min(speeds.values())
    print(", ".join(f"{name} {ratio:.2f}" for name, ratio in speeds.items()))
    print(
        f"{title}: {speed:.2f} times the fastest peer{verdict(speed, suite.speed)}, "
        f"and {worst:.2f} at worst{verdict(worst, suite.floor)}; "
        f"the first call is {start:.1f} times as quick as jax's{verdict(start, suite.first)}",
        flush=True,
    )
    if drawing:
        drawing.write_text(chart.draw("Speed of a step, over the fastest peer's", speeds))
    return speed >= suite.speed and worst >= suite.floor and start >= suite.first


def verdict(ratio: float, target: float) -> str:
    return f" ({'meets' if ratio >= target else 'misses'} {target:g})" if target else ""


def main() -> None:
    options = parse()
    engines = [name for name in ENGINES if not (options.quick and name == "torch-compile")]
    met: list[bool] = []
    for title, suite in choose(options).items():
        drawing = options.chart
        if drawing and met:
            drawing = drawing.with_stem(f"{drawing.stem}-{title}")
        met.append(run(title, suite, engines, drawing))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
