"""Times `lockstep train` beside the peers, in turn, and prints the ratio to the fastest peer.

    python compare.py PATH/TO/lockstep [WORKLOAD... | nearby | bfloat16]

`./dev bench` runs it. Use an idle machine. The product
gets its default settings. Each side's figure is its best of ROUNDS runs. With CHART=FILE it also
draws the ratios. Exits 1 below a bar.
"""

import os
import sys
from pathlib import Path

from runs import ROUNDS, run_peer, run_product, verdict, workload_files
from workloads import MAIN, NEARBY, REAL_SIZE

# Workload: (the fastest peers, the ratio to reach, GFLOP of matrix work a step).
BARS = {
    "tiny_lstm": (["jax-spe"], 25.0, 0.00023),
    "mlp": (["jax-spe", "torch"], 1.3, 0.308),
    "convnet": (["tf", "torch"], 2.5, 1.82),
    "text_lstm": (["torch", "jax"], 1.5, 2.01),
    "transformer": (["torch", "torch-compile", "tf", "jax-spe"], 1.5, 11.3),
    "resnet20": (["torch"], 1.8, 15.6),
} | {name: (["torch"], 1.45, 0) for name in REAL_SIZE}


def draw_chart(ratios: dict[str, float]) -> str:
    """Each bar is our time as a share of the fastest peer's."""
    left, width, row = 120, 400, 28
    height = row * (len(ratios) + 1) + 16
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{height}"'
        ' font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="22">Time of a step: Lockstep blue, the fastest peer grey</text>',
    ]
    for index, (name, ratio) in enumerate(ratios.items(), 1):
        y = index * row + 10
        parts += [
            f'<text x="{left - 10}" y="{y + 15}" text-anchor="end">{name}</text>',
            f'<rect x="{left}" y="{y}" width="{width}" height="20" fill="#d5d8dc"/>',
            f'<rect x="{left}" y="{y}" width="{width / ratio:.0f}" height="20" fill="#1f6fb2"/>',
            f'<text x="{left + width + 10}" y="{y + 15}">{ratio:.1f}x as fast</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def main(program: str, *chosen: str) -> int:
    groups = {(): MAIN, ("nearby",): NEARBY, ("bfloat16",): REAL_SIZE}
    names, in_bfloat16 = list(groups.get(chosen, chosen)), chosen == ("bfloat16",)
    options = ["--dtype-policy", "mixed_bfloat16"] if in_bfloat16 else []
    met, ratios = [], {}
    with workload_files(names) as folder:
        for name in names:
            peers, bar, gflop = BARS.get(name, (["torch"], 1.0, 0))
            if in_bfloat16:
                peers, bar = ["torch-bfloat16"], 1.0
            own, others = [], []
            for _ in range(ROUNDS):
                own.append(run_product([program], folder, name, *options))
                others += [(run_peer(peer, name), peer) for peer in peers]
            ours, (best, peer) = min(own), min(others)
            leanest = min(result.peak_mib for result, _ in others)
            ratios[name] = best.step_ms / ours.step_ms
            rate = f" {1e3 * gflop / ours.step_ms:4.0f} GFLOP/s" if gflop else ""
            figures = (
                f"{ours.step_ms:9.4f} ms{rate}, {peer} {best.step_ms:.4f} ms,"
                f" {ratios[name]:.2f}x (bar {bar}x); {ours.peak_mib:.0f} MiB, peers {leanest:.0f}"
            )
            met.append(verdict(name, figures, ratios[name] >= bar and ours.peak_mib < leanest))
    if "CHART" in os.environ:
        Path(os.environ["CHART"]).write_text(draw_chart(ratios))
    return not all(met)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
