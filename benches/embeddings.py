#!/usr/bin/env python3
"""Measure approximate joins, k-means and the other functions on real embeddings.

usage: embeddings.py [glosses|tokens|kmeans|functions|spilled ...]

`peers.py glosses` has the exact join.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from lsh import Job, recall_of, truth
from measure import (
    BENCHES,
    all_cores,
    build_pknn,
    counter,
    measure_peer,
    median,
    run_csv,
    run_join,
    sql_text,
    workload,
)

RECALL = 0.95
PEER = [sys.executable, str(BENCHES / "embeddings_peer.py")]


def approximate(name: str, faiss_indexes: list[str]) -> None:
    job, path = Job(name, name, 10), workload(name)
    call = f"pknn({sql_text(path)}, {job.k}, recall => {RECALL})"
    ours = median([run_join(build_pknn(), call, all_cores()) for _ in range(3)])
    rows = [("pknn", ours, f"{recall_of(job, call):.3f} | ")]
    with tempfile.TemporaryDirectory() as folder:
        np.save(judged := Path(folder) / "truth.npy", truth(job))
        run = measure_peer([*PEER, "pynndescent", path, judged, str(RECALL)])
        rows.append(("pynndescent", run, run.output))
        for kind in faiss_indexes:
            arguments = map(str, [kind, path, path, judged, RECALL])
            run = measure_peer([sys.executable, BENCHES / "lsh_peer.py", *arguments])
            rows.append((f"faiss {kind}", run, run.output))
    print("| Workload | Program | Seconds | Times pknn's | MiB | Recall | Settings |")
    for program, run, rest in rows:
        times = f"{run.seconds:.2f} | {run.seconds / ours.seconds:.1f}"
        print(f"| `{name}` | {program} | {times} | {run.peak_mib:.0f} | {rest} |", flush=True)


def kmeans() -> None:
    path = sql_text(workload("glosses"))
    start = f"(SELECT id, v AS center FROM {path} WHERE id < 256)"
    call = f"kmeans({path}, init => {start}, max_iter => 20, tol => 0)"
    sql = f"SELECT sum(distance * distance), sum(cluster_id) FROM {call}"
    runs = [(run_csv(sql), measure_peer([*PEER, "kmeans", workload("glosses")])) for _ in range(3)]
    ours, theirs = median([it[0][0] for it in runs]), median([it[1] for it in runs])
    print("| Program | Seconds | Times pknn's | MiB | Inertia |")
    for name, run, inertia in [
        ("pknn", ours, runs[0][0][1][0][0]),
        ("scikit-learn", theirs, theirs.output),
    ]:
        times = f"{run.seconds:.2f} | {run.seconds / ours.seconds:.1f}"
        print(f"| {name} | {times} | {run.peak_mib:.0f} | {float(inertia):.0f} |", flush=True)


def functions() -> None:
    """Single runs."""
    path = sql_text(workload("glosses"))
    print(f"| Call | Exact, s | MiB | Recall {RECALL}, s | MiB |")
    for function, arguments, answer in [
        ("pknn", "10, metric => 'cosine'", "sum(distance)"),
        ("pknn", "max_distance => 0.5", "sum(distance)"),
        ("lof", "20", "sum(lof)"),
        ("dbscan", "0.6", "sum(cluster_id)"),
        ("dedup", "0.3", "count(duplicate_of)"),
    ]:
        calls = (f"{function}({path}, {arguments}, recall => {it})" for it in (1, RECALL))
        runs = [run_csv(f"SELECT {answer} FROM {call}")[0] for call in calls]
        cells = " | ".join(f"{run.seconds:.1f} | {run.peak_mib:.0f}" for run in runs)
        print(f"| `{function}(.., {arguments})` | {cells} |", flush=True)


def spilled() -> None:
    """Single runs, on rows that take more than the memory limit."""
    print("| Workload | Recall | Limit | Seconds | MiB | MB spilled |")
    for name, recall, limit in [
        ("glosses", 1, "128M"),
        ("glosses", RECALL, "128M"),
        ("tokens", RECALL, "512M"),
    ]:
        call = f"pknn({sql_text(workload(name))}, 10, recall => {recall})"
        run = run_csv(f"EXPLAIN ANALYZE SELECT * FROM {call}", ["--memory-limit", limit])[0]
        megabytes = counter(run.output, "PknnExec", "bytes_spilled") / 1e6
        cells = f"{run.seconds:.1f} | {run.peak_mib:.0f} | {megabytes:.0f}"
        print(f"| `{name}` | {recall} | {limit} | {cells} |", flush=True)


if __name__ == "__main__":
    parts = {
        "glosses": lambda: approximate("glosses", ["ivf", "hnsw"]),
        "tokens": lambda: approximate("tokens", []),
        "kmeans": kmeans,
        "functions": functions,
        "spilled": spilled,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
