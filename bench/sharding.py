"""Measures the memory of 4 MPI ranks under each sharding, and kills a sharded job again and again.

    python sharding.py PATH/TO/lockstep

`./dev bench sharding` runs it. The model is 12 dense layers of 2,048 with momentum. A run loads it
with its optimizer's state, writes a checkpoint every 2 steps and saves it. Exits 1 below a bar.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

from runs import run, verdict

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "4"]
# Each rank runs under this, which prints the rank's peak.
WATCH = (
    "import os, sys; pid = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]);"
    "_, status, usage = os.wait4(pid, 0); os.write(1, b'%d\\n' % usage.ru_maxrss);"
    "sys.exit(status != 0)"
)
MAKE = """
import sys, keras, numpy as np
keras.utils.set_random_seed(0)
layers = [keras.layers.Dense(2048, "tanh") for _ in range(12)]
model = keras.Sequential([keras.Input((2048,)), *layers])
model.compile(keras.optimizers.SGD(0.01, momentum=0.9), "mse")
model.optimizer.build(model.trainable_weights)
model.save(sys.argv[1] + "/start.keras")
x, y = np.random.default_rng(0).normal(size=(2, 128, 2048)).astype("float32")
np.savez(sys.argv[1] + "/data.npz", x=x, y=y)
"""
KILLS = 6


def training(program: str, folder: Path, name: str, shard: str) -> list[str]:
    words = [program, "train", folder / "start.keras", "--data", folder / "data.npz"]
    words += ["--epochs", "2", "--checkpoint-every", "2", "--keep-checkpoints", "1"]
    words += ["--model-dir", folder / name, "--history", folder / name / "history.json"]
    return [*map(str, words), "--shard", shard, "--verbose", "0"]


def peaks_in_mib(command: list[str]) -> list[int]:
    printed = run(*MPIRUN, sys.executable, "-S", "-c", WATCH, *command).printed
    return sorted(int(line) // 1024 for line in printed.split())


def processes_under(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [pid, *(int(child) for listed in lists for child in listed.read_text().split())]


def kill_until_done(command: list[str], seconds: float) -> int:
    chance = random.Random(0)
    for kills in range(KILLS + 1):
        job = subprocess.Popen([*MPIRUN, *command])
        try:
            status = job.wait(chance.uniform(0.15, 0.45) * seconds if kills < KILLS else None)
        except subprocess.TimeoutExpired:
            for pid in processes_under(job.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            job.wait()
            continue
        if status:
            sys.exit(f"the job ended with status {status}")
        break
    return kills


def weights_in(run_folder: Path) -> bytes:
    return zipfile.ZipFile(run_folder / "model.keras").read("model.weights.h5")


def main(program: str) -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(sys.executable, "-c", MAKE, folder)
        peaks = {}
        for shard in ("none", "optimizer", "weights"):
            began = time.perf_counter()
            peaks[shard] = peaks_in_mib(training(program, folder, shard, shard))
            seconds = time.perf_counter() - began
            history = json.loads((folder / shard / "history.json").read_text())
            epoch = history["epoch_seconds"][-1]
            print(f"{shard:10} peaks of {peaks[shard]} MiB, {epoch:.1f} s an epoch", flush=True)
        share = max(peaks["weights"]) / min(peaks["none"])
        fits = verdict(
            "largest sharded rank / least unsharded", f"{share:.0%} (bar 55%)", share < 0.55
        )
        kills = kill_until_done(training(program, folder, "killed", "weights"), seconds)
        is_same = weights_in(folder / "killed") == weights_in(folder / "weights")
        resumes = verdict(
            f"after {kills} kills", "the same bits" if is_same else "other bits", is_same
        )
        return 0 if fits and resumes else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
