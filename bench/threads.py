"""Times two threads beside one.

    python threads.py PATH/TO/lockstep [WORKLOAD...]

`./dev bench threads` runs it. Exits 1 if the best times of ROUNDS runs are below the bar.

On a shared host both cores are seldom quiet at once, so there are 12 rounds by default. The
workloads take turns, so that one busy minute cannot cover all runs of one.
"""

import statistics
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

from runs import ratio_text, rounds_or, run_product, slower_of_two, verdict, workload_files
from workloads import SMALL

BAR = 1.8
LARGE = [name for name in SMALL if name != "tiny_lstm"]


class Round(NamedTuple):
    two_threads: float
    one_thread: float
    # Two jobs of one thread share nothing, so they show what a second core is worth here.
    two_jobs: float


def time_round(program: str, folder: Path, name: str) -> Round:
    job = partial(run_product, [program], folder, name, "--threads")
    return Round(job(2).step_ms, job(1).step_ms, slower_of_two(partial(job, 1)).step_ms)


def report(name: str, rounds: list[Round]) -> bool:
    best = Round(*map(min, zip(*rounds, strict=True)))
    typical = statistics.median(each.one_thread / each.two_threads for each in rounds)
    figures = (
        f"{ratio_text(best.two_threads, best.one_thread, BAR)}; median round {typical:.2f}x; "
        f"two jobs give {2 * best.one_thread / best.two_jobs:.2f}x"
    )
    is_met = best.one_thread / best.two_threads >= BAR
    return verdict(f"{name}, 2 threads beside 1", figures, is_met)


def main(program: str, *chosen: str) -> int:
    rounds: dict[str, list[Round]] = {name: [] for name in chosen or LARGE}
    with workload_files(list(rounds)) as folder:
        for _ in range(rounds_or(12)):
            for name, times in rounds.items():
                times.append(time_round(program, folder, name))
    met = [report(name, times) for name, times in rounds.items()]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
