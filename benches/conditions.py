#!/usr/bin/env python3
"""What a condition costs beside the plain join, and a rewritten query beside its call.

usage: conditions.py [conditions|rewrites|duckdb ...]
"""

import math
import sys
import tempfile
import time
from pathlib import Path

from measure import Measured, all_cores, median, run_csv, sql_text, workload

RUNS = 7
DUCKDB_ROWS = 10_000
FLAT = "features => ['x0', 'x1'], metric => 'euclidean'"
CONDITIONS = {
    "200 contiguous regions": "neighbor_region <> region",
    "one pair in 1,000": "neighbor_ts BETWEEN ts - 500 AND ts + 499",
    "a ring": "distance > 0.01",
    "one pair in 2, with no pruning": "(ts + neighbor_ts) % 2 = 0",
}
DISTANCE = "array_distance([a.x0, a.x1], [b.x0, b.x1])"
PAIRS = f"SELECT a.id, b.id AS neighbor_id, {DISTANCE} AS distance"
# Each query, and the arguments of the call that it becomes.
FORMS = {
    "`JOIN .. ON`": (
        f"{PAIRS} FROM {{t}} a JOIN {{t}} b ON {DISTANCE} <= 0.002",
        "max_distance => 0.002",
    ),
    "`LATERAL`": (
        "SELECT a.id, n.* FROM {t} a, LATERAL "
        f"(SELECT b.id AS neighbor_id, {DISTANCE} AS distance FROM {{t}} b "
        "ORDER BY distance, neighbor_id LIMIT 5) n",
        "5",
    ),
    "`QUALIFY`": (
        f"{PAIRS} FROM {{t}} a CROSS JOIN {{t}} b "
        f"QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY {DISTANCE}, b.id) <= 5",
        "5",
    ),
}


def summed(pairs: str) -> str:
    return f"SELECT count(*), sum(id), sum(neighbor_id), sum(distance) FROM ({pairs})"


def in_turn(queries: list[str]) -> list[Measured]:
    rounds = [[run_csv(summed(query))[0] for query in queries] for _ in range(RUNS)]
    return [median(runs) for runs in zip(*rounds, strict=True)]


def check_same(ours: Measured, theirs: list[float]) -> None:
    sums = [float(it) for it in ours.output.splitlines()[1].split(",")]
    if not all(math.isclose(a, b, rel_tol=1e-9) for a, b in zip(sums, theirs, strict=True)):
        raise SystemExit(f"the answers differ: {sums} and {theirs}")


def conditions(folder: Path) -> None:
    """The regions are k-means cells, and a row's time says nothing of its place."""
    path = sql_text(folder / "labelled.parquet")
    regions = f"kmeans({sql_text(workload('map_1m'))}, 200, {FLAT})"
    columns = "id, x0, x1, cluster_id AS region, id * 618033 % 1000000 AS ts"
    run_csv(f"COPY (SELECT {columns} FROM {regions} ORDER BY id) TO {path}")
    calls = (f"pknn({path}, 5, {FLAT}, condition => {it})" for it in ["NULL", *CONDITIONS.values()])
    runs = in_turn([f"SELECT * FROM {call}" for call in calls])
    print("| Condition | Keeps | Seconds | Times the plain join | MiB |")
    for (keeps, condition), run in zip([("", "NULL"), *CONDITIONS.items()], runs, strict=True):
        times = f"{run.seconds:.2f} | {run.seconds / runs[0].seconds:.1f}"
        print(f"| `{condition}` | {keeps} | {times} | {run.peak_mib:.0f} |", flush=True)


def rewrites(_: Path) -> None:
    path = sql_text(workload("map_1m"))
    print("| Form | Seconds | Its call, s | Ratio | MiB |")
    for name, (query, arguments) in FORMS.items():
        call = f"SELECT * FROM pknn_join({path}, {path}, {arguments}, {FLAT})"
        ours, direct = in_turn([query.format(t=path), call])
        check_same(ours, [float(it) for it in direct.output.splitlines()[1].split(",")])
        times = f"{ours.seconds:.2f} | {direct.seconds:.2f} | {ours.seconds / direct.seconds:.1f}"
        print(f"| {name} | {times} | {ours.peak_mib:.0f} |", flush=True)


def beside_duckdb(folder: Path) -> None:
    """DuckDB's are single runs, without its start-up."""
    path = sql_text(folder / "first_rows.parquet")
    run_csv(
        f"COPY (SELECT * FROM {sql_text(workload('map_1m'))} WHERE id < {DUCKDB_ROWS}) TO {path}"
    )
    queries = {name: query.format(t=path) for name, (query, _) in FORMS.items()}
    runs = in_turn(list(queries.values()))

    import duckdb  # Late, since a child's peak memory starts from its parent's.

    print("| Form | pknn, s | DuckDB, s | Times pknn's |")
    for (name, query), ours in zip(queries.items(), runs, strict=True):
        connection = duckdb.connect(config={"threads": len(all_cores())})
        started = time.perf_counter()
        [sums] = connection.sql(summed(query.replace("array_distance", "list_distance"))).fetchall()
        seconds = time.perf_counter() - started
        check_same(ours, [float(it) for it in sums])
        times = f"{ours.seconds:.2f} | {seconds:.2f} | {seconds / ours.seconds:.0f}"
        print(f"| {name} | {times} |", flush=True)


if __name__ == "__main__":
    parts = {"conditions": conditions, "rewrites": rewrites, "duckdb": beside_duckdb}
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or parts:
            parts[part](Path(scratch))
