"""Times `lockstep train` on one GPU, beside Keras on JAX and PyTorch on the same one.

    python accelerator.py PATH/TO/lockstep DEVICE [WORKLOAD...]

`./dev bench --device cuda` runs it. With the device xla-cpu all run on the processor, which tries
this script where there is no GPU. Each side's figure is its best of ROUNDS runs. There are no bars.
"""

import os
import sys

from runs import PEERS, ROUNDS, run_peer, run_product, workload_files
from workloads import MAIN, WORKLOADS

SIDES = ["jax", "jax-spe", "torch"]


def main(program: str, device: str, *chosen: str) -> None:
    if unknown := [name for name in chosen if name not in WORKLOADS]:
        sys.exit(f"no workload {', '.join(unknown)}; there are {', '.join(WORKLOADS)}")
    os.environ["LOCKSTEP_COMPILE_CACHE"] = "off"
    if device == "cuda":
        os.environ["VIRTUAL_ENV"] = str(PEERS.absolute() / "jax-cuda")
    platform = "cuda" if device == "cuda" else "cpu"
    names = list(chosen or MAIN)
    print(f"{'ms a step':16}{device:>10}{''.join(f'{side:>10}' for side in SIDES)}  to the fastest")
    with workload_files(names) as folder:
        for name in names:
            rounds = [
                [run_product([program], folder, name, "--device", device, "--replicas", 1)]
                + [run_peer(side, name, platform) for side in SIDES]
                for _ in range(ROUNDS)
            ]
            ours, *theirs = (min(results).step_ms for results in zip(*rounds, strict=True))
            figures = "".join(f"{step_ms:10.4f}" for step_ms in (ours, *theirs))
            print(f"{name:16}{figures}  {min(theirs) / ours:.2f}x", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
