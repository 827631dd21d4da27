#!/usr/bin/env python3
"""Measure the approximate joins: their recall, their time beside faiss's, and their messages.

usage: lsh.py [recall|peers|routing|equal ...]

`routing` draws docs/plots/routing.png.
"""

import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from matplotlib.figure import Figure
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
from numpy.typing import NDArray

# Recall is judged on this many evenly spaced queries.
JUDGED = 5000
PARTITIONS = 16
PROBES = [1, 10, 50, 200]


@dataclass(frozen=True)
class Job:
    queries: str
    base: str
    k: int

    @property
    def stride(self) -> int:
        return int(pq.read_metadata(workload(self.queries)).num_rows) // JUDGED

    @property
    def judged(self) -> str:
        return f"id % {self.stride} = 0 AND id < {self.stride * JUDGED}"

    def call(self, options: str, only_judged: bool = False) -> str:
        queries, base = sql_text(workload(self.queries)), sql_text(workload(self.base))
        if only_judged and queries != base:
            queries = f"(SELECT * FROM {queries} WHERE {self.judged})"
        inputs = f"lsh_knn({base}" if queries == base else f"lsh_join({queries}, {base}"
        return f"{inputs}, {self.k}, {options})"


PLANTED = Job("planted_queries", "planted_base", 1)
JOBS = {"planted": PLANTED, "embeddings": Job("embeddings", "embeddings", 10)}


@cache
def truth(job: Job) -> NDArray[np.int64]:
    queries, base = sql_text(workload(job.queries)), sql_text(workload(job.base))
    inputs = f"pknn({base}" if queries == base else f"pknn_join({queries}, {base}"
    sql = f"SELECT neighbor_id FROM {inputs}, {job.k}) WHERE {job.judged} ORDER BY id, rank"
    rows = run_csv(sql)[1]
    return np.array(rows, dtype=np.int64).reshape(JUDGED, job.k)


def recall_of(job: Job, call: str) -> float:
    rows, stride = run_csv(f"SELECT id, neighbor_id FROM {call} WHERE {job.judged}")[1], job.stride
    hits = sum(int(neighbor) in truth(job)[int(query) // stride] for query, neighbor in rows)
    return hits / truth(job).size


def recall() -> None:
    print("| Workload | Method | Recall, asked for 0.8 | 0.9 | 0.99 |")
    print("|---|---|--:|--:|--:|")
    for name, job in JOBS.items():
        for method in ["multiprobe", "simple", "entropy"]:
            # One table reaches a high recall only by meeting very many rows.
            only_judged = method == "entropy"
            options = (f"method => '{method}', recall => {asked}" for asked in [0.8, 0.9, 0.99])
            cells = (f"{recall_of(job, job.call(it, only_judged)):.3f}" for it in options)
            print(f"| `{name}` | {method} | {' | '.join(cells)} |", flush=True)


def peers() -> None:
    print("| Workload | Program | Seconds | Times the first | MiB | Recall | Settings |")
    print("|---|---|--:|--:|--:|--:|---|")
    for name, job in JOBS.items():
        rows = []
        for method in ["auto", "multiprobe"]:
            options = f"method => '{method}'"
            runs = [run_join(build_pknn(), job.call(options), all_cores()) for _ in range(3)]
            rows.append(
                ("pknn", median(runs), f"{recall_of(job, job.call(options)):.3f} | {method}")
            )
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder) / "truth.npy", truth(job))
            for kind in ["flat", "ivf", "hnsw"]:
                files = [workload(job.base), workload(job.queries), path]
                run = measure_peer([sys.executable, BENCHES / "lsh_peer.py", kind, *files, "0.9"])
                rows.append((f"faiss {kind}", run, run.output))
        for program, run, rest in rows:
            times = f"{run.seconds:.2f} | {run.seconds / rows[0][1].seconds:.1f}"
            print(f"| `{name}` | {program} | {times} | {run.peak_mib:.0f} | {rest} |", flush=True)


def routing() -> None:
    """The hashes are those that are tuned for the most probes, so that only the probes vary."""
    call = PLANTED.call(f"method => 'entropy', probes => {PROBES[-1]}, recall => 0.8")
    plan = str(run_csv(f"EXPLAIN ANALYZE SELECT * FROM {call}")[1])
    hashes, width = (counter(plan, "LshJoinExec", name) for name in ["hashes", "width"])
    rules = {
        "bucket": "routing => 'bucket'",
        "layered": "routing => 'layered'",
        "layered, width √hashes": f"layer_width => {hashes**0.5}",
    }
    titles = ["Messages a query", "MB shuffled", "Seconds", "Fullest partition over the mean"]
    figure = Figure(figsize=(14, 3.4), layout="constrained")
    grid = figure.subplots(1, len(titles))
    print(
        f"{hashes:.0f} hashes of width {width:.2f}\n\n| Routing | Probes | {' | '.join(titles)} |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for name, rule in rules.items():
        points = []
        for probes in PROBES:
            options = f"method => 'entropy', probes => {probes}, hashes => {hashes:.0f}"
            call = PLANTED.call(f"{options}, width => {width}, {rule}")
            run = run_csv(f"EXPLAIN ANALYZE SELECT * FROM {call}", ["--threads", str(PARTITIONS)])[
                0
            ]
            names = ["messages", "bytes_shuffled", "fullest_lane_rows", "stored_rows"]
            messages, sent, fullest, rows = (counter(run.output, "LshJoinExec", it) for it in names)
            points.append(
                [messages / 100_000, sent / 1e6, run.seconds, fullest / rows * PARTITIONS]
            )
            print(f"| {name} | {probes} | " + " | ".join(f"{x:.2f}" for x in points[-1]), "|")
        for axes, title, values in zip(grid, titles, zip(*points, strict=True), strict=True):
            axes.plot(PROBES, values, marker="o", label=name)
            axes.set(title=title, xlabel="Probes", xscale="log")
    grid[0].legend()
    figure.savefig(BENCHES.parent / "docs" / "plots" / "routing.png", dpi=80)


def equal() -> None:
    print("| Equal rows of 100 features | Seconds | MiB |\n|--:|--:|--:|")
    for rows in [100_000, 400_000]:
        table = f"(SELECT value AS id, array_repeat(1::FLOAT, 100) AS v FROM range({rows}))"
        call = f"lsh_knn({table}, 10, method => 'multiprobe')"
        run = median([run_join(build_pknn(), call, all_cores()) for _ in range(3)])
        print(f"| {rows:,} | {run.seconds:.2f} | {run.peak_mib:.0f} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in [recall, peers, routing, equal]}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print(flush=True)
