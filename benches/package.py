#!/usr/bin/env python3
"""Measure the Python package: its import, a small call, arrays beside files, and NearestNeighbors.

It first installs a release build, unless the variable PKNN names the program of one.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import sklearn.neighbors
from measure import BENCHES, all_cores, build_pknn, run_csv, run_join, sql_text, workload

K = 5


def seconds(work: Callable[[], object], runs: int = 5) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def row(job: str, ours: float, beside: str = "", theirs: float | None = None) -> None:
    rest = f"{theirs:.3f} | {theirs / ours:.1f}" if theirs else "|"
    print(f"| {job} | {ours:.4f} | {beside} | {rest} |", flush=True)


def main() -> None:
    if "PKNN" not in os.environ:
        subprocess.check_call([sys.executable, "-m", "pip", "install", "-q", BENCHES.parent])
    import pknn
    from pknn.sklearn import NearestNeighbors

    print("| Job | Seconds | Beside | Seconds | Times pknn's |")
    for code in ["import pknn", "from pknn import knn"]:
        command = [sys.executable, "-c", code]
        row(f"`python -c '{code}'`", seconds(partial(subprocess.check_call, command)))
    path = workload("map_1m")
    rows = np.column_stack(pq.read_table(path, columns=["x0", "x1"]).columns)
    row("1,000 rows to NumPy", seconds(lambda: pknn.knn(rows[:1000], K).to_numpy(), 201))
    summed = seconds(lambda: run_join(build_pknn(), f"pknn({sql_text(path)}, {K})", all_cores()))
    script = (
        f"SELECT count(*), sum(id), sum(neighbor_id), sum(rank), sum(distance) FROM pknn(t, {K})"
    )
    row(
        "An array's join, summed",
        seconds(lambda: pknn.sql(script, t=rows).to_arrow()),
        "The command, from Parquet",
        summed,
    )
    with tempfile.TemporaryDirectory() as folder:
        target = sql_text(Path(folder) / "pairs.parquet")
        copied = seconds(
            lambda: run_csv(f"COPY (SELECT * FROM pknn({sql_text(path)}, {K})) TO {target}")
        )
    for form in ["to_numpy", "to_arrow"]:
        ours = seconds(lambda: getattr(pknn.knn(rows, K), form)())  # noqa: B023
        row(f"The same, in order, `{form}`", ours, "The command, Parquet to Parquet", copied)
    ours = seconds(lambda: NearestNeighbors(n_neighbors=K).fit(rows).kneighbors())
    for jobs in [None, -1]:
        theirs = sklearn.neighbors.NearestNeighbors(n_neighbors=K, n_jobs=jobs)
        timed = seconds(lambda: theirs.fit(rows).kneighbors(), 3)  # noqa: B023
        row("`NearestNeighbors`", ours, f"scikit-learn, `n_jobs={jobs}`", timed)


if __name__ == "__main__":
    main()
