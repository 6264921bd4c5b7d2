"""Races gradfuse against JAX and PyTorch on a GPU. The exit status says if it meets its targets.

On the emulated driver, it is a rehearsal: the peers run on the CPU, and nothing is timed.
"""

import ctypes
import sys

from measure import measure

IS_EMULATED = hasattr(ctypes.CDLL("libcuda.so.1"), "emulated_launches")
# Each workload's scale, the peer that it is judged by, and the least ratio of speeds.
RACES = {
    "pendulums": (256, "jax-jit", 5),
    "predators": (256, "jax-jit", 5),
    "option_price": (256, "jax-jit", 5),
    "tiny_mlp": (1, "jax-jit", 1),
    "mlp": (1, "jax-jit", 1),
    # Eager PyTorch calls cuBLAS.
    "large_product": (256, "torch-eager", 0.5),
}


def race(workload: str) -> bool:
    scale, judge, target = RACES[workload]
    times, device = (1, "cpu") if IS_EMULATED else (scale, "cuda")
    own = measure(workload, "gradfuse", "cuda", times)
    passed = False
    for engine in dict.fromkeys([judge, "jax-jit", "torch-compile"]):
        try:
            peer = measure(workload, engine, device, times)
        except RuntimeError as error:
            print(f"{workload:15}{engine:15}{error}", flush=True)
            continue
        agrees, ratio = own.agrees_with(peer), peer.step / own.step
        line = f"{workload:15}{engine:15}{'agrees' if agrees else 'DIFFERS':8}"
        if not IS_EMULATED:
            line += f"{1e3 * peer.step:9.3f} ms beside {1e3 * own.step:9.3f}: {ratio:6.2f} times"
            line += f" (the target is {target})" if engine == judge else ""
        print(line, flush=True)
        passed |= engine == judge and agrees and (IS_EMULATED or ratio >= target)
    return passed


if __name__ == "__main__":
    print("Emulated, so nothing is timed." if IS_EMULATED else "Speeds beside each peer:")
    sys.exit(not all([race(workload) for workload in RACES]))
