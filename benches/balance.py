#!/usr/bin/env python3
"""Measure balance: its time beside a GROUP BY histogram, and its J beside simpler splits."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import median, run_csv, sql_text

EDGES = "bins => [-1.75, -1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 1.75]"
NORMAL = "sqrt(-2 * ln(1 - x0 / 1000)) * cos(x1 * pi() / 500)"


def times(folder: Path) -> None:
    random, rows = np.random.default_rng(0), 10_000_000
    ordered, shuffled = folder / "ordered.parquet", folder / "shuffled.parquet"
    pq.write_table(pa.table({"id": np.arange(rows), "x": random.normal(size=rows)}), ordered)
    pq.write_table(pq.read_table(ordered).take(random.permutation(rows)), shuffled)
    table, blocks = sql_text(ordered), "8, block_rows => 100"
    bin_number = "least(greatest(floor((x + 2.25) / 0.5), 0), 8)"
    queries = {
        "`GROUP BY` histogram": f"SELECT {bin_number}, count(*) FROM {table} GROUP BY 1",
        "`balance_fit`": f"SELECT * FROM balance_fit({table}, {blocks}, {EDGES})",
        "with quantiles": f"SELECT * FROM balance_fit({table}, {blocks})",
        "with blocks of 1": f"SELECT * FROM balance_fit({table}, 8, {EDGES})",
        "with shuffled ids": f"SELECT * FROM balance_fit({sql_text(shuffled)}, {blocks}, {EDGES})",
        "`balance`": f"SELECT sum(id), sum(x), sum(part) FROM balance({table}, {blocks}, {EDGES})",
    }
    turns = [[run_csv(sql)[0] for sql in queries.values()] for _ in range(5)]
    runs = [median(own) for own in zip(*turns, strict=True)]
    print("| Query | Seconds | Times the first |\n|---|--:|--:|")
    for name, run in zip(queries, runs, strict=True):
        ratio = run.seconds / runs[0].seconds
        print(f"| {name} | {run.seconds:.2f} | {ratio:.1f} |")


def divergences() -> None:
    draws = f"(SELECT id, {NORMAL} AS x FROM random_points(2000, 2, clusters => 0))"
    inputs = {
        "Sorted": f"(SELECT x AS id, x FROM {draws})",
        "Shuffled": draws,
        "Three sources in turn": f"(SELECT id, 1.2 * (id / 5 % 3 - 1) + x / 2 AS x FROM {draws})",
    }
    methods = ["round_robin", "greedy", "load", "guarded"]
    print(f"\n| Rows | J and largest part: {' | '.join(methods)} |\n|---|--:|--:|--:|--:|")
    for name, rows in inputs.items():
        cells = []
        for method in methods:
            call = f"balance({rows}, 3, block_rows => 5, {EDGES}, method => '{method}')"
            sql = f"SELECT sum(divergence), max(rows) FROM balance_report({call}, {EDGES})"
            j, largest = run_csv(sql)[1][0]
            cells.append(f"{float(j):.4f}, {largest}")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        times(Path(temporary))
    divergences()
