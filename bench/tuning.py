"""Compares the tuner's advice with a grid search, on Fashion-MNIST.

python tuning.py PROGRAM [MODEL...] [--seeds N] [--folder DIR]

A setting's time is its steps to the target accuracy, times the CPU seconds of a step on one
thread. The steps are deterministic, so DIR keeps them; each run measures the seconds again.
"""

import argparse
import gzip
import json
import math
import os
import resource
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
VALIDATION_ROWS = 2000
CHECK_ROWS = 4096  # the accuracy is checked after every so many training rows
ADAM_RATES = (0.0003, 0.001, 0.003, 0.01, 0.03)
BATCHES = (16, 32, 64, 128, 256, 512)
# A point is given up once it has taken so many times as long as the best so far.
PATIENCE = 2.0


@dataclass(frozen=True)
class Task:
    target: float
    rates: tuple[float, ...]
    timed_rows: int  # about half a second of training


TASKS = {
    "mlp": Task(0.86, ADAM_RATES, 65536),
    "convnet": Task(0.87, ADAM_RATES, 32768),
    "mlp_sgd": Task(0.85, (0.003, 0.01, 0.03, 0.1, 0.3), 65536),
}


def write_data(folder: Path) -> None:
    def read(name: str, offset: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((FASHION_MNIST / name).read_bytes()), "u1")[offset:]

    for name, prefix, rows in (("train", "train", None), ("test", "t10k", VALIDATION_ROWS)):
        x = read(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1)[:rows]
        np.savez(folder / f"{name}.npz", x=x, y=read(f"{prefix}-labels-idx1-ubyte.gz", 8)[:rows])


def write_model(name: str, path: Path) -> None:
    os.environ.setdefault("KERAS_BACKEND", "jax")
    import keras
    from keras import layers as L

    keras.utils.set_random_seed(0)
    body = [L.Flatten(), L.Dense(256, "relu"), L.Dense(128, "relu")]
    if name == "convnet":
        body = [L.Conv2D(16, 3, activation="relu"), L.MaxPooling2D()]
        body += [L.Conv2D(32, 3, activation="relu"), L.MaxPooling2D()]
        body += [L.Flatten(), L.Dense(64, "relu")]
    model = keras.Sequential(
        [keras.Input((28, 28, 1)), L.Rescaling(1 / 255), *body, L.Dense(10, "softmax")]
    )
    optimizer = keras.optimizers.SGD(momentum=0.9) if name == "mlp_sgd" else "adam"
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.save(path)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Bench:
    def __init__(self, program: str, folder: Path, name: str) -> None:
        self.program, self.folder, self.name, self.task = program, folder, name, TASKS[name]
        self.model = folder / f"{name}.keras"
        if not self.model.exists():
            write_model(name, self.model)
        self.cache = folder / f"{name}-steps.json"
        self.curves: dict[str, list[float]] = (
            json.loads(self.cache.read_text()) if self.cache.exists() else {}
        )
        self.step_times: dict[int, float] = {}
        self.loading = min(self.run("train", "--no-save", "--epochs", 0)[1] for _ in range(5))

    def run(self, command: str, *options: object) -> tuple[str, float]:
        """Returns what it printed, and its CPU seconds."""
        words = [self.program, command, self.model, "--data", self.folder / "train.npz"]
        before = cpu_seconds()
        done = subprocess.run(
            [str(word) for word in [*words, "--threads", 1, *options]],
            capture_output=True,
            text=True,
            check=True,
        )
        return done.stdout, cpu_seconds() - before

    def seconds_per_step(self, batch: int) -> float:
        if batch not in self.step_times:
            self.time_steps([batch])
        return self.step_times[batch]

    def time_steps(self, batches: Sequence[int]) -> None:
        """The least of a few rounds, in which the batches take turns."""
        for batch in list(batches) * 4:
            steps = math.ceil(self.task.timed_rows / batch)
            options = ["--no-save", "--batch-size", batch, "--steps-per-epoch", steps]
            _, seconds = self.run("train", *options)
            each = (seconds - self.loading) / steps
            self.step_times[batch] = min(each, self.step_times.get(batch, each))

    def train(self, options: list[object], checks: int) -> list[float]:
        """The accuracy at each check, until the target. Divergence counts as an accuracy of 0."""
        words = [self.program, "train", self.model, "--data", self.folder / "train.npz", *options]
        words += ["--validation-data", self.folder / "test.npz", "--epochs", checks]
        words += ["--threads", 1, "--verbose", 2, "--no-save"]
        curve: list[float] = []
        with subprocess.Popen(
            [str(word) for word in words],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            line = ""
            for line in process.stdout or []:
                if "val_accuracy" in line:
                    curve.append(float(line.split("val_accuracy:")[1].split()[0]))
                    if curve[-1] >= self.task.target:
                        process.kill()
                        return curve
        if process.returncode != 0 and "the loss is" not in line:
            raise RuntimeError(line)
        return curve + [0.0] * (checks - len(curve))

    def time_to_target(
        self, batch: int, rate: float, warmup: int, seed: int, limit: float
    ) -> float:
        """In seconds; infinite if that is more than `limit`."""
        steps = max(CHECK_ROWS // batch, 1)
        seconds = steps * self.seconds_per_step(batch)
        checks = math.ceil(min(limit / seconds, 150))
        options: list[object] = ["--batch-size", batch, "--learning-rate", rate]
        options += ["--warmup-steps", warmup, "--seed", seed, "--steps-per-epoch", steps]
        key = " ".join(map(str, options))
        curve = self.curves.get(key, [0.0])
        if max(curve) < self.task.target and len(curve) < checks:
            curve = self.curves[key] = self.train(options, checks)
            self.cache.write_text(json.dumps(self.curves))
        reached = [i + 1 for i, accuracy in enumerate(curve) if accuracy >= self.task.target]
        return reached[0] * seconds if reached and reached[0] <= checks else math.inf

    def tune(self, seed: int) -> tuple[dict[str, Any], float]:
        printed, seconds = self.run("tune", "--json", "--plot", "", "--seed", seed)
        return json.loads(printed), seconds - self.loading


def search_grid(bench: Bench, seeds: range) -> tuple[dict[tuple[int, float], float], float]:
    """The mean time of each point, and what searching with the first seed alone costs."""
    points = [(batch, rate) for batch in BATCHES for rate in bench.task.rates]
    # From the middle outwards, so that poor points are given up early.
    points.sort(key=lambda p: abs(BATCHES.index(p[0]) - 2) + abs(bench.task.rates.index(p[1]) - 2))
    first: dict[tuple[int, float], float] = {}
    cost = 0.0
    for point in points:
        limit = PATIENCE * min(first.values(), default=math.inf)
        first[point] = bench.time_to_target(*point, 0, seeds[0], limit)
        cost += min(first[point], limit)
    limit = 2 * PATIENCE * min(first.values())
    means = {
        point: statistics.mean(bench.time_to_target(*point, 0, seed, limit) for seed in seeds)
        for point in points
        if math.isfinite(first[point])
    }
    return means, cost


def compare(bench: Bench, seeds: range) -> None:
    bench.time_steps(BATCHES)
    means, cost = search_grid(bench, seeds)
    print(f"\n{bench.name}: seconds to {bench.task.target:.0%}, the mean of {len(seeds)} seeds")
    print("batch " + "".join(f"{rate:>9}" for rate in bench.task.rates) + "  ms a step")
    for batch in BATCHES:
        cells = "".join(f"{means.get((batch, rate), math.inf):9.2f}" for rate in bench.task.rates)
        print(f"{batch:5} {cells}{1e3 * bench.seconds_per_step(batch):11.2f}")
    best = min(means.values())
    times, costs = [], []
    for seed in seeds:
        advice, seconds = bench.tune(seed)
        setting = advice["batch_size"], advice["learning_rate"], advice["warmup_steps"]
        limit = 2 * PATIENCE * best
        times.append(statistics.mean(bench.time_to_target(*setting, s, limit) for s in seeds))
        costs.append(seconds)
        print(f"tuned with seed {seed}: batch, rate and warm-up {setting} take {times[-1]:.2f} s")
    advised, tuning = statistics.mean(times), statistics.mean(costs)
    print(f"advice: {advised:.2f} s, {advised / best:.2f} times the best point's {best:.2f} s")
    print(f"tuning: {tuning:.2f} s, {tuning / cost:.1%} of one seed's grid of {cost:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("models", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--folder", type=Path, default=Path("build/tuning"))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if not (arguments.folder / "test.npz").exists():
        write_data(arguments.folder)
    for name in arguments.models:
        compare(Bench(arguments.program, arguments.folder, name), range(arguments.seeds))
