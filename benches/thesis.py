#!/usr/bin/env python3
"""The experiments of the PkNN thesis: replication and time, and three ways to search a cell.

Prints tables, and draws the plots of docs/thesis.md.
"""

import csv
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pbj
import pyarrow.parquet as pq
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from measure import (
    BENCHES,
    all_cores,
    build_pknn,
    cargo_build,
    counter,
    measure,
    median,
    run_join,
    sql_text,
)

PLOTS = BENCHES.parent / "docs" / "plots"
SUPPORTS = ["row", "cell"]
CELL_ROWS, CELL_DIMS = 100_000, [2, 3, 5, 10, 20, 50]


@dataclass(frozen=True)
class Setting:
    pivots: int = 50
    k: int = 5
    dims: int = 2
    # The share of rows in Zipf clusters; the rest are uniform.
    skew: float = 0.9999
    rows: int = 500_000


SWEEPS: dict[str, list[float]] = {
    "pivots": [10, 30, 100, 300, 1000],
    "k": [1, 5, 10, 25, 50],
    "dims": [2, 3, 5, 10, 15],
    "skew": [0, 0.5, 0.9, 0.9999],
    "rows": [100_000, 300_000, 1_000_000, 3_000_000],
}


def experiment(pknn: str, setting: Setting, path: Path) -> dict[str, float]:
    def run(query: str) -> str:
        return measure([pknn, "--quiet", "-c", query], all_cores()).output

    points = f"random_points({setting.rows}, {setting.dims}, noise => {1 - setting.skew})"
    run(f"COPY (SELECT * FROM {points} ORDER BY id) TO {sql_text(path)}")
    results = {}
    for support in SUPPORTS:
        tuning = f"pivots => {setting.pivots}, support => '{support}'"
        call = f"pknn({sql_text(path)}, {setting.k}, {tuning})"
        plan = run(f"EXPLAIN ANALYZE SELECT count(*) FROM {call}")
        sent = sum(counter(plan, "PknnExec", name) for name in ["bounds_sent", "support_rows"])
        results[f"{support} replication"] = 1 + sent / setting.rows
        runs = [run_join(pknn, call, all_cores()) for _ in range(3)]
        results[f"{support} seconds"] = median(runs).seconds
    values = np.column_stack([axis.to_numpy() for axis in pq.read_table(path).columns[1:]])
    return results | {"PBJ replication": pbj.replication(values, setting.pivots, setting.k)}


def draw(axes: Axes, x: list[float], results: list[dict[str, float]], measure: str) -> None:
    for name in (name for name in results[0] if name.endswith(measure)):
        y = [result[name] for result in results]
        axes.plot(x, y, marker="o", label=name.removesuffix(measure).strip())
    axes.set_yscale("log")
    axes.grid(alpha=0.3)


def print_table(title: str, x: list[float], results: list[dict[str, float]]) -> None:
    print(f"\n| {title} | {' | '.join(results[0])} |\n{'|--:' * (1 + len(results[0]))}|")
    for value, result in zip(x, results, strict=True):
        print(f"| {value} | {' | '.join(f'{y:.2f}' for y in result.values())} |", flush=True)


def sweep_joins(pknn: str, path: Path) -> None:
    figure = Figure(figsize=(14, 5.5), layout="constrained")
    grid = figure.subplots(2, len(SWEEPS), sharex="col", sharey="row")
    for column, (name, x) in enumerate(SWEEPS.items()):
        settings = [replace(Setting(), **{name: value}) for value in x]  # type: ignore[arg-type]
        results = [experiment(pknn, setting, path) for setting in settings]
        print_table(name, x, results)
        for row, measured in enumerate(["replication", "seconds"]):
            draw(grid[row, column], x, results, measured)
            grid[row, 0].set_ylabel(measured)
        grid[1, column].set(xlabel=name, xscale="log" if name in ("pivots", "rows") else "linear")
    grid[0, 0].legend()
    figure.savefig(PLOTS / "joins.png", dpi=80)


def compare_searches() -> None:
    example = ["-p", "pknn-kernels", "--example", "time_kernels"]
    program = cargo_build(BENCHES.parent / "Cargo.toml", "time_kernels", {}, example)
    results = []
    for dims in CELL_DIMS:
        lines = subprocess.check_output([program, str(CELL_ROWS), str(dims), "5", "100"], text=True)
        rows = csv.DictReader(lines.splitlines())
        results.append({f"{row['method']} µs": int(row["nanoseconds"]) / 1000 for row in rows})
    x = list(map(float, CELL_DIMS))
    print_table("dims", x, results)
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    draw(axes, x, results, "µs")
    axes.set(xlabel="dims", ylabel="µs for each row", xscale="log")
    axes.set_xticks(x, list(map(str, CELL_DIMS)))
    axes.set_xticks([], minor=True)
    axes.legend()
    figure.savefig(PLOTS / "searches.png", dpi=80)


if __name__ == "__main__":
    PLOTS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        sweep_joins(build_pknn(), Path(folder) / "points.parquet")
    compare_searches()
