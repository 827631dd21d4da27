#!/usr/bin/env python3
"""Draw docs/plots/speed.png from the first table of docs/benchmarks.md."""

from itertools import dropwhile, takewhile

from matplotlib.figure import Figure
from measure import BENCHES

DOCS = BENCHES.parent / "docs"


def main() -> None:
    lines = (DOCS / "benchmarks.md").read_text().splitlines()
    table = takewhile(bool, dropwhile(lambda line: not line.startswith("|"), lines))
    header, _, *body = ([cell.strip(" *`") for cell in line.split("|")] for line in table)
    rows = [dict(zip(header, cells, strict=True)) for cells in reversed(body)]
    names = [f"{row['Workload'].replace('`', '')}: {row['Peer']}" for row in rows]
    ratios = [float(row["Times pknn's"]) for row in rows]

    figure = Figure(figsize=(9, 0.27 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    colors = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
    bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colors)
    axes.bar_label(bars, [f"{ratio:g}" for ratio in ratios], padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="The peer's time over pknn's", xlim=(0.5, 2 * max(ratios)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(y=0.01)
    figure.savefig(DOCS / "plots" / "speed.png", dpi=90)


if __name__ == "__main__":
    main()
