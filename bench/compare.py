"""Times `lockstep train` beside the peers, in turn, and prints the ratio to the fastest peer.

    python compare.py PATH/TO/lockstep [WORKLOAD...]

`./dev bench` runs it, with the Python of its `jax` environment. Use an idle machine. The product
gets its default settings. Each side's figure is its best of ROUNDS runs. Exits 1 below a bar.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from peer import EPOCHS
from workloads import WORKLOADS

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("PEERS", Path.home() / ".cache/lockstep-peers"))
ROUNDS = int(os.environ.get("ROUNDS", 2))

# Workload: (the fastest peers, the ratio to reach, GFLOP of matrix work a step).
BARS = {
    "tiny_lstm": (["jax-spe"], 25.0, 0.00023),
    "mlp": (["jax-spe", "torch"], 1.3, 0.308),
    "convnet": (["tf", "torch"], 2.5, 1.82),
    "text_lstm": (["torch", "jax"], 1.5, 2.01),
    "transformer": (["torch", "torch-compile", "tf", "jax-spe"], 1.5, 11.3),
    "resnet20": (["torch"], 1.8, 15.6),
}


def run(*command: object) -> str:
    # These two variables pin OpenBLAS to an old kernel, which would slow the peers.
    env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    env |= {"KERAS_BACKEND": "jax", "TF_CPP_MIN_LOG_LEVEL": "3", "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed: {done.stderr[-500:]}")
    return done.stdout


def peer_ms(peer: str, name: str) -> float:
    python = PEERS / ("tf" if peer.startswith("tf") else "jax") / "bin/python"
    return json.loads(run(python, HERE / "peer.py", peer, name).splitlines()[-1])["step_ms"]


def product_ms(command: list[str], folder: Path, name: str, *options: str) -> float:
    w, history = WORKLOADS[name], folder / "history.json"
    files = [folder / f"{name}.keras", "--data", folder / f"{name}.npz", "--history", history]
    settings = ["--verbose", 0, "--batch-size", w.batch, "--epochs", EPOCHS]
    run(*command, "train", *files, *settings, *options)
    result = json.loads(history.read_text())
    if result["steps"] != w.steps * EPOCHS:
        sys.exit(f"{name}: ran {result['steps']} steps, not {w.steps * EPOCHS}")
    return 1e3 * statistics.median(result["epoch_seconds"][1:]) / w.steps


def main(program: str, *names: str) -> int:
    short = []
    with tempfile.TemporaryDirectory() as scratch:
        run(sys.executable, HERE / "workloads.py", scratch)
        for name in names or BARS:
            peers, bar, gflop = BARS[name]
            own, others = [], []
            for _ in range(ROUNDS):
                own.append(product_ms([program], Path(scratch), name))
                others += [(peer_ms(peer, name), peer) for peer in peers]
            ms, (best, peer) = min(own), min(others)
            print(
                f"{name:12} {ms:9.4f} ms  {1e3 * gflop / ms:4.0f} GFLOP/s  "
                f"{peer} {best:.4f} ms  {best / ms:.2f}x (bar {bar}x)",
                flush=True,
            )
            if best / ms < bar:
                short.append(f"{name} {best / ms:.2f}x")
    print("below the bar: " + ", ".join(short) if short else "every bar is met")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
