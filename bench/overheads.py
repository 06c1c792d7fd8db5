"""Measures what surrounds the steps: starting, allocating, saving checkpoints and resuming.

    python overheads.py PATH/TO/lockstep

`./dev bench overheads` runs it, and builds the programs that it expects beside that one. Exits 1
past a bar.
"""

import json
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runs import HERE, ROUNDS, run, training, verdict, workload_files
from workloads import SMALL

KERAS_TEMPLATE = f"""
import sys
sys.path.insert(0, {str(HERE)!r})
import numpy as np
from workloads import make_model
model = make_model("tiny_lstm")
x, y = np.random.rand(160, 5, 3), np.random.rand(160, 1)
model.fit(x, y, batch_size=16, epochs=3, verbose=2)
model.save(sys.argv[1] + "/model.keras")
"""


def seconds_in_new_folder(*command: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return run(*command, folder).seconds


def time_template(programs: Path) -> bool:
    ours = min(seconds_in_new_folder(programs / "lstm_template", "--model-dir") for _ in range(5))
    keras = min(seconds_in_new_folder(sys.executable, "-c", KERAS_TEMPLATE) for _ in range(ROUNDS))
    figures = f"{ours:.3f} s, Keras on JAX {keras:.2f} s, {keras / ours:.0f}x (bar 50x)"
    return verdict("the template, start to saved file", figures, keras / ours >= 50)


def time_first_step(program: Path, folder: Path) -> bool:
    command = [program, *training(folder, "resnet20"), "--steps-per-epoch", 1]
    seconds = min(run(*command).seconds for _ in range(3))
    return verdict("resnet20, start to end of step 1", f"{seconds:.2f} s (bar 0.5)", seconds < 0.5)


def count_allocations(programs: Path, folder: Path, name: str) -> bool:
    files = [folder / f"{name}.keras", folder / f"{name}.npz", SMALL[name].batch]
    step, call = run(programs / "bench_allocations", *files).printed.split()
    return verdict(f"{name}, allocations", f"{step} a step, {call} a call", float(step) == 0)


def epoch_seconds(program: Path, folder: Path, checkpoint_every: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        history = Path(scratch) / "history.json"
        options = ["--epochs", 12, "--checkpoint-every", checkpoint_every, "--model-dir", scratch]
        run(program, *training(folder, "resnet20"), *options, "--history", history)
        return float(statistics.median(json.loads(history.read_text())["epoch_seconds"]))


def time_checkpoints(program: Path, folder: Path) -> bool:
    """One in 10 s would drown in the noise, so this saves after every step."""
    pairs = [[epoch_seconds(program, folder, every) for every in (1, 1000)] for _ in range(ROUNDS)]
    saving, plain = (min(side) for side in zip(*pairs, strict=True))
    each = (saving - plain) / SMALL["resnet20"].steps
    figures = f"{1e3 * each:.1f} ms, {each / 10:.2%} of 10 s (bar 2%)"
    return verdict("resnet20, one checkpoint", figures, each / 10 < 0.02)


def time_resume(program: Path, folder: Path) -> bool:
    """From the start of the process until it has taken one more step and saved that."""
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--steps-per-epoch", 10**9, "--checkpoint-every", 10**6, "--model-dir", scratch]
        command = list(map(str, [program, *training(folder, "tiny_lstm"), *options]))
        with subprocess.Popen(command) as first:
            while not list(Path(scratch).glob("checkpoints/step-*")):
                time.sleep(0.05)
            first.kill()
        start = time.perf_counter()
        command += ["--checkpoint-every", "1", "--keep-checkpoints", "1000"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as second:
            while len(list(Path(scratch).glob("checkpoints/step-*"))) < 2:
                time.sleep(0.002)
            seconds = time.perf_counter() - start
            second.send_signal(signal.SIGTERM)
    return verdict(
        "resuming a million steps into an epoch", f"{seconds:.2f} s (bar 1)", seconds < 1
    )


def main(program: Path) -> int:
    with workload_files(list(SMALL)) as folder:
        met = [time_template(program.parent), time_first_step(program, folder)]
        met += [count_allocations(program.parent, folder, name) for name in SMALL]
        met += [time_checkpoints(program, folder), time_resume(program, folder)]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
