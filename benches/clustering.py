#!/usr/bin/env python3
"""Run the clustering functions beside their peers, and resident iterations beside chained ones."""

import math
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from cluster import workers
from measure import (
    BENCHES,
    Measured,
    all_cores,
    build_pknn,
    measure,
    measure_peer,
    median,
    sql_text,
    workload,
)

ITERATIONS = 20
# function, workload, rows that are the start, iterations, the answer, runs of the peer
JOBS = [
    ("kmeans", "kmeans_16d", 100, ITERATIONS, "sum(distance * distance)", 7),
    ("fuzzy_kmeans", "fuzzy_16d", 20, 21, "sum(array_max(memberships))", 7),
    ("dirichlet", "mixture_8d", 0, 0, "count(DISTINCT cluster_id)", 1),
]


def first_rows(path: Path, rows: int) -> str:
    center = ", ".join(f"x{axis}" for axis in range(16))
    return f"(SELECT id, [{center}] AS center FROM {sql_text(path)} WHERE id < {rows} LIMIT {rows})"


def run(pknn: str, sql: str, flags: tuple[str, ...] = ()) -> Measured:
    done = measure([pknn, "-q", *flags, "--format", "csv", "-c", sql], all_cores())
    return replace(done, output=done.output.splitlines()[-1].split(",")[0])


def beside_peers(pknn: str) -> None:
    print("| Function | pknn, s | Peer, s | Times pknn's | pknn, MiB | Peer, MiB | Answers |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for function, name, starts, iterations, answer, runs in JOBS:
        path = workload(name)
        arguments = [sql_text(path)]
        if starts:
            arguments += [f"init => {first_rows(path, starts)}, max_iter => {iterations}, tol => 0"]
        if function == "fuzzy_kmeans":
            arguments += ["fuzziness => 2"]
        sql = f"SELECT {answer}, sum(cluster_id) FROM {function}({', '.join(arguments)})"
        our_runs, their_runs = [], []
        for _ in range(runs):
            our_runs.append(run(pknn, sql))
            peer = BENCHES / "clustering_peer.py"
            their_runs.append(measure_peer([sys.executable, peer, function, path]))
        ours, theirs = median(our_runs), median(their_runs)
        if starts and not math.isclose(float(ours.output), float(theirs.output), rel_tol=1e-4):
            raise SystemExit(f"pknn gave {ours.output}, but its peer gave {theirs.output}")
        times = f"{ours.seconds:.2f} | {theirs.seconds:.2f} | {theirs.seconds / ours.seconds:.1f}"
        peaks = f"{ours.peak_mib:.0f} | {theirs.peak_mib:.0f}"
        answers = f"{float(ours.output):.7g}, {float(theirs.output):.7g}"
        print(f"| `{function}` | {times} | {peaks} | {answers} |", flush=True)


def resident_and_chained(pknn: str, where: str, flags: tuple[str, ...]) -> None:
    path = workload("kmeans_16d")

    def fit(init: str, iterations: int) -> str:
        return f"kmeans_fit({sql_text(path)}, init => {init}, max_iter => {iterations}, tol => 0)"

    with tempfile.TemporaryDirectory() as folder:
        model, chain = first_rows(path, 100), ""
        for step in range(ITERATIONS):
            stored = sql_text(f"{folder}/{step}.parquet")
            chain += f"COPY (SELECT * FROM {fit(model, 1)}) TO {stored};"
            model = stored
        inertia = "SELECT sum(inertia ORDER BY cluster_id) FROM "
        scripts = [inertia + fit(first_rows(path, 100), ITERATIONS), chain + inertia + model]
        resident, chained = (median([run(pknn, sql, flags) for _ in range(3)]) for sql in scripts)
    if not math.isclose(float(resident.output), float(chained.output), rel_tol=1e-12):
        raise SystemExit(f"resident gave {resident.output}, but chained gave {chained.output}")
    ratio = chained.seconds / resident.seconds
    print(f"| {where} | {resident.seconds:.2f} | {chained.seconds:.2f} | {ratio:.1f} |", flush=True)


def main() -> None:
    pknn = build_pknn()
    beside_peers(pknn)
    print("\n| Where | Resident, s | Chained, s | Times resident's |\n|---|--:|--:|--:|")
    resident_and_chained(pknn, "In one process", ())
    with workers(pknn, all_cores()) as urls:
        resident_and_chained(pknn, f"On {len(all_cores())} workers", ("--workers", urls))


if __name__ == "__main__":
    main()
