"""Times placements: two jobs on the same cores, two MPI ranks, and XLA's CPU plugin.

    python placements.py PATH/TO/lockstep [WORKLOAD...]

`./dev bench placements` runs it. Each figure is the best of ROUNDS runs. Exits 1 below a bar.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from runs import (
    ROUNDS,
    Result,
    ratio_text,
    run_peer,
    run_product,
    slower_of_two,
    verdict,
    workload_files,
)
from workloads import SMALL

MPIRUN = ["mpirun", "--allow-run-as-root", "-n", "2"]


def compare(title: str, own: Callable[[], Result], other: Callable[[], Result], bar: float) -> bool:
    pairs = [(own().step_ms, other().step_ms) for _ in range(ROUNDS)]
    ours, theirs = (min(side) for side in zip(*pairs, strict=True))
    return verdict(title, ratio_text(ours, theirs, bar), theirs / ours >= bar)


def compare_workload(program: str, folder: Path, name: str) -> list[bool]:
    ours = partial(run_product, [program], folder, name)
    peer = "jax-spe" if name in ("tiny_lstm", "mlp") else "jax"
    xla = partial(ours, "--device", "xla-cpu")
    met = [compare(f"{name}, xla-cpu beside {peer}", xla, partial(run_peer, peer, name), 0.91)]
    if name != "tiny_lstm":
        shared = partial(slower_of_two, ours)
        met.append(compare(f"{name}, one of 2 jobs beside a job alone", shared, ours, 0.35))
    if name == "convnet":
        ranks = partial(run_product, [*MPIRUN, program], folder, name, "--threads", 1)
        one = partial(ours, "--threads", 1)
        met.append(compare(f"{name}, 2 ranks beside 1", ranks, one, 1.7))
    return met


def main(program: str, *chosen: str) -> int:
    names = list(chosen or SMALL)
    with workload_files(names) as folder:
        results = [compare_workload(program, folder, name) for name in names]
    return not all(map(all, results))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
