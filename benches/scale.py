#!/usr/bin/env python3
"""How time and memory grow with the rows, and how far the joins are from their floors.

usage: scale.py [growth|floors|start ...]
"""

import sys
import time

import numpy as np
from measure import Measured, all_cores, build_pknn, median, run_csv, run_join, sql_text, workload

# Each of 50 words comes from a range that the row's number chooses.
TOKENS = ", ".join(f"'w' || CAST(id % 10 * 400 + x{axis} AS INT)" for axis in range(50))
WORDS = f"(SELECT id, [{TOKENS}] AS tokens FROM random_points({{rows}}, 50, clusters => 0))"
PAIRS = "sum(id), sum(neighbor_id), sum(rank), sum(distance)"
PLANE, SPACE = "random_points({rows}, 2)", "random_points({rows}, 16)"
PLANTED = """(SELECT * FROM {queries} WHERE id < {rows} / 10),
    (SELECT * FROM {base} WHERE id < {rows})"""
ITERATIONS = "max_iter => 10, tol => 0"
# The smaller size, the aggregates, and the call.
CALLS = [
    (1_000_000, PAIRS, f"pknn({PLANE}, 5)"),
    (1_000_000, PAIRS, f"pknn_join({PLANE}, random_points({{rows}}, 2, seed => 1), 5)"),
    (50_000, PAIRS, "lsh_knn(random_points({rows}, 64), 5)"),
    (100_000, PAIRS, f"lsh_join({PLANTED}, 1)"),
    (1_000_000, "sum(lof)", f"lof({PLANE}, 20)"),
    (1_000_000, "max(cluster_id)", f"dbscan({PLANE}, 0.02, min_samples => 10)"),
    (300_000, "sum(distance)", f"kmeans({SPACE}, 100, {ITERATIONS})"),
    (300_000, "sum(cluster_id)", f"fuzzy_kmeans({SPACE}, 20, {ITERATIONS})"),
    (100_000, "sum(cluster_id)", f"dirichlet(random_points({{rows}}, 8), {ITERATIONS})"),
    (10_000, "count(vector)", f"vectorize({WORDS})"),
    (10_000, "sum(topic_id)", f"lda({WORDS}, 10, max_df => 1.0, {ITERATIONS})"),
    (1_000_000, "sum(part)", f"balance({PLANE}, 8, block_rows => 100)"),
]


def timed(sql: str, runs: int = 3) -> Measured:
    return median([run_csv(sql)[0] for _ in range(runs)])


def growth() -> None:
    print("| Function | Rows | Seconds | MiB | At ten times: seconds | MiB | Time a row |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    files = {side: sql_text(workload(f"planted_{side}")) for side in ["queries", "base"]}
    for rows, totals, call in CALLS:
        small, large = (
            timed(f"SELECT {totals} FROM {call.format(rows=n * rows, **files)}") for n in [1, 10]
        )
        cells = " | ".join(f"{run.seconds:.2f} | {run.peak_mib:.0f}" for run in [small, large])
        ratio = large.seconds / small.seconds / 10
        print(f"| `{call.partition('(')[0]}` | {rows:,} | {cells} | {ratio:.2f} |", flush=True)


def product_seconds(rows: int, dims: int) -> float:
    """For all pairs, at the best rate that numpy's f32 product reaches."""
    square, times = np.ones((2048, 2048), dtype="f4"), []
    for _ in range(9):
        started = time.perf_counter()
        square @ square
        times.append(time.perf_counter() - started)
    return min(times) * rows * rows * dims / 2048**3


def floors() -> None:
    print("| Workload | Seconds | Floor | Times the floor |\n|---|--:|--:|--:|")
    for name, rows, dims, k in [
        ("map_10m", 10_000_000, 2, 5),
        ("uniform_3d", 1_000_000, 3, 10),
        ("zipf_8d", 1_000_000, 8, 10),
        ("zipf_16d", 200_000, 16, 10),
        ("embeddings", 50_000, 128, 10),
        ("gaussian_128d", 50_000, 128, 10),
    ]:
        path = sql_text(workload(name))
        ours = median([run_join(build_pknn(), f"pknn({path}, {k})", all_cores()) for _ in range(3)])
        read = "count(v)" if dims > 16 else ", ".join(f"sum(x{axis})" for axis in range(dims))
        sums = "sum(value), sum(value + 1), sum(value + 2), sum((value + 3)::DOUBLE)"
        floor = timed(f"SELECT sum(id), {read} FROM {path}; SELECT {sums} FROM range({rows * k})")
        seconds = product_seconds(rows, dims) if name == "gaussian_128d" else floor.seconds
        print(f"| `{name}` | {ours.seconds:.2f} | {seconds:.2f} | {ours.seconds / seconds:.1f} |")


def start() -> None:
    small = timed(f"SELECT {PAIRS} FROM pknn({sql_text(workload('map_1k'))}, 5)", 21)
    print(f"1,000 rows: {1000 * small.seconds:.0f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in [growth, floors, start]}
    for part_name in sys.argv[1:] or parts:
        parts[part_name]()
        print(flush=True)
