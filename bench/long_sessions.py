"""Checks that the Keras back end's memory stays flat in a process that lives long.

`./dev bench long_sessions` runs it. Exits 1 if the second half of a run adds more than BAR_MIB.
"""

import gc
import resource
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from runs import verdict

import lockstep

lockstep.use_as_keras_backend()
import keras  # noqa: E402

BAR_MIB = 8


def resident_mib() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def build_fit_and_delete(first: int, count: int) -> None:
    x, y = np.ones((64, 128), "float32"), np.ones((64, 1), "float32")
    for number in range(first, first + count):
        # Other sizes each time, as in a search, so that no cache of programs is hit.
        stack = [keras.layers.Dense(512 + number, "relu"), keras.layers.Dense(1)]
        model = keras.Sequential([keras.Input((128,)), *stack])
        model.compile("adam", "mse")
        model.fit(x, y, verbose=0)
        del model, stack
        gc.collect()


def eager_ops(first: int, count: int) -> None:
    x = keras.ops.ones((64, 64))
    for number in range(first, first + count, 2):
        x = keras.ops.tanh(x + float(number))
    x.numpy()


def stays_flat(title: str, work: Callable[[int, int], None], count: int) -> bool:
    work(0, count // 2)
    halfway = resident_mib()
    work(count // 2, count // 2)
    end = resident_mib()
    return verdict(
        title, f"{halfway:.0f} MiB halfway, {end:.0f} at the end", end < halfway + BAR_MIB
    )


if __name__ == "__main__":
    met = [
        stays_flat("200 rounds of build, fit and delete", build_fit_and_delete, 200),
        stays_flat("100,000 eager ops", eager_ops, 100_000),
    ]
    sys.exit(not all(met))
