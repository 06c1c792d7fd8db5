"""Compiles the real-size workloads for absent GPUs, and sets our estimate beside that figure.

    python fitting.py PATH/TO/lockstep

`./dev bench fitting` runs it. Each GPU gets the workload's batch. Exits 1 if one does not compile.
"""

import re
import sys

from runs import run, workload_files
from workloads import REAL_SIZE

GPUS = 8
MIB = {"bytes": 2**-20, "KiB": 2**-10, "MiB": 1, "GiB": 2**10}


def activations_mib(report: str) -> float:
    ((amount, unit),) = re.findall(r"([\d.]+) (\w+)  activations", report)
    return float(amount) * MIB[unit]


def main() -> None:
    print("| Workload | Compiled, MiB | Estimated, MiB | Seconds |")
    with workload_files(list(REAL_SIZE)) as folder:
        for name, workload in REAL_SIZE.items():
            explain = [sys.argv[1], "explain", folder / f"{name}.keras"]
            explain += ["--topology", f"h100:{GPUS}", "--batch-size", str(GPUS * workload.batch)]
            compiled, estimated = run(*explain), run(*explain, "--estimate")
            if "from the CUDA compiler" not in compiled.printed:
                sys.exit(f"{name} was not compiled:\n{compiled.printed}")
            figures = [activations_mib(done.printed) for done in (compiled, estimated)]
            cells = " | ".join(f"{figure:,.0f}" for figure in (*figures, compiled.seconds))
            print(f"| `{name}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
