"""Runs the product and its peers on a workload, each in a process of its own."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from peer import EPOCHS
from workloads import WORKLOADS

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("PEERS", Path.home() / ".cache/lockstep-peers"))


def rounds_or(default: int) -> int:
    return int(os.environ.get("ROUNDS", default))


ROUNDS = rounds_or(2)


class Finished(NamedTuple):
    printed: str
    seconds: float
    peak_mib: float


class Result(NamedTuple):
    step_ms: float
    peak_mib: float


def run(*command: object, backend: str = "jax") -> Finished:
    # These two variables pin OpenBLAS to an old kernel, which would slow the peers.
    env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    env |= {"KERAS_BACKEND": backend, "TF_CPP_MIN_LOG_LEVEL": "3", "PYTHONDONTWRITEBYTECODE": "1"}
    env |= {"KERAS_ALLOW_UNOFFICIAL_BACKEND": "1", "JAX_PLATFORMS": "cpu"}
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), env=env, stdout=printed, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        printed.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{command[0]} failed: {errors.read()[-500:]}")
        return Finished(printed.read(), seconds, usage.ru_maxrss / 1024)


@contextmanager
def workload_files(names: Sequence[str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        run(sys.executable, HERE / "workloads.py", folder, *names)
        yield Path(folder)


def peer_python(peer: str, device: str = "cpu") -> Path:
    if peer.startswith("torch"):
        return PEERS / "torch/bin/python"
    return PEERS / "jax-cuda/bin/python" if device == "cuda" else Path(sys.executable)


def run_peer(peer: str, name: str, device: str = "cpu") -> Result:
    finished = run(peer_python(peer, device), HERE / "peer.py", peer, name, device)
    return Result(json.loads(finished.printed.splitlines()[-1])["step_ms"], finished.peak_mib)


def training(folder: Path, name: str) -> list[object]:
    """The program's arguments for a workload."""
    files = [folder / f"{name}.keras", "--data", folder / f"{name}.npz"]
    return ["train", *files, "--no-save", "--verbose", 0, "--batch-size", WORKLOADS[name].batch]


def run_product(command: Sequence[str], folder: Path, name: str, *options: object) -> Result:
    steps = WORKLOADS[name].steps
    with tempfile.TemporaryDirectory() as scratch:
        history = Path(scratch) / "history.json"
        settings = ["--epochs", EPOCHS, "--history", history, *options]
        finished = run(*command, *training(folder, name), *settings)
        result = json.loads(history.read_text())
    if result["steps"] != steps * EPOCHS:
        sys.exit(f"{name}: ran {result['steps']} steps, not {steps * EPOCHS}")
    return Result(1e3 * statistics.median(result["epoch_seconds"][1:]) / steps, finished.peak_mib)


def slower_of_two(job: Callable[[], Result]) -> Result:
    with ThreadPoolExecutor(2) as both:
        return max(both.map(lambda _: job(), range(2)))


def ratio_text(ours: float, theirs: float, bar: float) -> str:
    return f"{ours:9.4f} ms {theirs:9.4f} ms  {theirs / ours:.2f}x (bar {bar}x)"


def verdict(title: str, figures: str, is_met: bool) -> bool:
    print(f"{title:44} {figures}{'' if is_met else '  MISSED'}", flush=True)
    return is_met
