"""Times the placements that have a bar: XLA's CPU plugin, and two MPI ranks.

    python placements.py PATH/TO/lockstep [WORKLOAD...]

`./dev bench placements` runs it. Each figure is the best of ROUNDS runs. Exits 1 below a bar.
"""

import sys
import tempfile
from pathlib import Path

from compare import HERE, ROUNDS, peer_ms, product_ms, run
from workloads import WORKLOADS

MPIRUN = ["mpirun", "--allow-run-as-root", "-n", "2"]


def report(title: str, pairs: list[tuple[float, float]], bar: float) -> bool:
    own, other = (min(side) for side in zip(*pairs, strict=True))
    print(f"{title:44} {own:9.4f} ms  {other:9.4f} ms  {other / own:.2f}x (bar {bar}x)", flush=True)
    return other / own >= bar


def main(program: str, *names: str) -> int:
    met = []
    with tempfile.TemporaryDirectory() as scratch:
        folder, rounds = Path(scratch), range(ROUNDS)
        run(sys.executable, HERE / "workloads.py", folder)

        def convnet_ms(*launcher: str) -> float:
            return product_ms([*launcher, program], folder, "convnet", "--threads", "1")

        pairs = [(convnet_ms(*MPIRUN), convnet_ms()) for _ in rounds]
        met.append(report("convnet, 2 ranks beside 1", pairs, 1.7))
        for name in names or WORKLOADS:
            peer = "jax-spe" if name in ("tiny_lstm", "mlp") else "jax"
            options = ["--device", "xla-cpu"]
            pairs = [
                (product_ms([program], folder, name, *options), peer_ms(peer, name)) for _ in rounds
            ]
            met.append(report(f"{name}, xla-cpu beside Keras on {peer}", pairs, 0.91))
    return not all(met)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
