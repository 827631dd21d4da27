#!/usr/bin/env python3
"""Draw docs/plots/speed.png from the tables of workloads in docs/benchmarks.md."""

from matplotlib.figure import Figure
from measure import BENCHES

DOCS = BENCHES.parent / "docs"


def rows_of(table: str) -> list[dict[str, str]]:
    lines = table.splitlines()
    header, _, *body = ([cell.strip(" *`") for cell in line.split("|")] for line in lines)
    return [dict(zip(header, cells, strict=True)) for cells in body]


def main() -> None:
    blocks = (DOCS / "benchmarks.md").read_text().split("\n\n")
    real, generated = (rows_of(block) for block in blocks if block.startswith("| Workload"))
    rows = real + generated
    names = [f"{row['Workload'].replace('`', '')}: {row['Peer']}" for row in rows]
    ratios = [float(row["Times pknn's"]) for row in rows]

    figure = Figure(figsize=(9, 0.27 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    colors = ["tab:blue"] * len(real) + ["tab:gray"] * len(generated)
    bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colors)
    axes.bar_label(bars, [f"{ratio:g}" for ratio in ratios], padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="The peer's time over pknn's", xlim=(0.5, 2 * max(ratios)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(y=0.01)
    axes.invert_yaxis()
    axes.legend([bars[0], bars[-1]], ["Real data", "Generated data"], loc="center right")
    figure.savefig(DOCS / "plots" / "speed.png", dpi=90)


if __name__ == "__main__":
    main()
