#!/usr/bin/env python3
"""The whole job: files in and out, places, threads, and the slowest shapes of input.

usage: job.py [parquet|text|haversine|threads|corners|large ...]
"""

import math
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import (
    BENCHES,
    Measured,
    all_cores,
    build_pknn,
    measure_peer,
    median,
    run_csv,
    run_join,
    sql_text,
    workload,
)

RUNS = 3
TINY_GROUPS = "(SELECT *, id / 5 AS g FROM random_points(5000000, 2))"
# name, totals, call, flags
CORNERS = [
    (
        "`dirichlet`, 1M x 8, 100 clusters",
        "sum(cluster_id)",
        "dirichlet(random_points(1000000, 8), max_iter => 10, tol => 0)",
        [],
    ),
    (
        "`kmeans`, a million groups of 5",
        "sum(cluster_id), max(distance)",
        f"kmeans({TINY_GROUPS}, 2, partition_by => 'g')",
        [],
    ),
    (
        "`pivots => 1`, 10M rows in 128 MiB",
        "sum(id), sum(neighbor_id), sum(rank), max(distance)",
        "pknn(random_points(10000000, 2), 5, pivots => 1)",
        ["--memory-limit", "128M"],
    ),
]


def compare(name: str, ours: Callable[[], Measured], other: Callable[[], Measured]) -> list[str]:
    """Runs the two in turn, prints a row, and returns their outputs."""
    runs = [(ours(), other()) for _ in range(RUNS)]
    first, second = (median(side) for side in zip(*runs, strict=True))
    times = f"{first.seconds:.2f} | {second.seconds:.2f} | {first.seconds / second.seconds:.2f}"
    print(f"| {name} | {times} | {first.peak_mib:.0f} | {second.peak_mib:.0f} |", flush=True)
    return [first.output, second.output]


def join(name: str, more: str = "", threads: int | None = None) -> Callable[[], Measured]:
    call = f"pknn({sql_text(workload(name))}, 5{more})"
    return lambda: run_join(build_pknn(), call, all_cores()[:threads])


def parquet() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pairs.parquet")
        copy = f"COPY (SELECT * FROM pknn({sql_text(workload('map_10m'))}, 5)) TO {sql_text(path)}"

        def write() -> Measured:
            path.unlink(missing_ok=True)
            return run_csv(copy)[0]

        compare("`map_10m` to Parquet, and summed", write, join("map_10m"))
        print(f"| The file has {path.stat().st_size / 2**20:.0f} MiB | | | | | |")


def read_text(path: Path) -> None:
    run_csv(f"COPY (SELECT * FROM {sql_text(workload('map_10m'))}) TO {sql_text(path)}")
    query = f"SELECT sum(id), sum(x0), sum(x1) FROM {sql_text(path)}"
    peer = [sys.executable, BENCHES / "text_reader_peer.py", path]
    ours, theirs = compare(
        f"Reading `map_10m` as `{path.suffix}`, and pyarrow",
        lambda: run_csv(query)[0],
        lambda: measure_peer([str(part) for part in peer]),
    )
    sums = zip(ours.splitlines()[1].split(","), theirs.split(","), strict=True)
    if not all(math.isclose(float(a), float(b)) for a, b in sums):
        raise SystemExit(f"pknn gave {ours}, but pyarrow gave {theirs}")


def text() -> None:
    for ending in ["csv", "jsonl"]:
        with tempfile.TemporaryDirectory() as folder:
            read_text(Path(folder, f"points.{ending}"))


def haversine() -> None:
    for name in ["coastline", "geonames"]:
        compare(f"`{name}`, haversine and flat", join(name, ", metric => 'haversine'"), join(name))


def threads() -> None:
    for name in ["map_10m", "uniform_3d"]:
        compare(f"`{name}`, one core and two", join(name, threads=1), join(name, threads=2))


def corners() -> None:
    for name, totals, call, flags in CORNERS:
        run = median([run_csv(f"SELECT {totals} FROM {call}", flags)[0] for _ in range(RUNS)])
        print(f"| {name} | {run.seconds:.2f} | | | {run.peak_mib:.0f} | |", flush=True)


def large() -> None:
    call, flags = "pknn(random_points(200000000, 2), 5)", ["--memory-limit", "8G"]
    run = run_join(build_pknn(), call, all_cores(), flags=flags)
    print(f"| 200M rows in 8 GiB, one run | {run.seconds:.1f} | | | {run.peak_mib:.0f} | |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in [parquet, text, haversine, threads, corners, large]}
    print("| Job | Seconds | The other's | Ratio | MiB | The other's |\n|---|--:|--:|--:|--:|--:|")
    for part_name in sys.argv[1:] or parts:
        parts[part_name]()
