#!/usr/bin/env python3
"""All of `hdbscan` beside the fastest peer's tree alone, and ten million rows in little memory."""

import math
import sys

from measure import BENCHES, measure_peer, median, run_csv, sql_text, workload

RUNS = 5
MIN_SAMPLES = 10
ADDED = "max(cluster_id), sum(probability), sum(outlier_score), sum(core_distance)"
CLUSTERS = f"{ADDED}, sum(id), sum(x0), sum(x1)"
EDGES = "sum(distance), sum(id), sum(neighbor_id)"


def beside_the_peer() -> None:
    print("| Workload | `hdbscan`, s | Peer, s | Times | `spanning_tree`, s | MiB | Peer, MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in ["geonames", "map_1m", "uniform_3d"]:
        path = workload(name)
        arguments = f"{sql_text(path)}, {MIN_SAMPLES}"
        runs = [
            (
                run_csv(f"SELECT {CLUSTERS} FROM hdbscan({arguments})")[0],
                measure_peer(
                    [sys.executable, BENCHES / "hierarchy_peer.py", path, str(MIN_SAMPLES)]
                ),
                run_csv(f"SELECT {EDGES} FROM spanning_tree({arguments})")[0],
            )
            for _ in range(RUNS)
        ]
        ours, theirs, tree = map(median, zip(*runs, strict=True))
        weight = float(tree.output.splitlines()[1].split(",")[0])
        if not math.isclose(weight, float(theirs.output), rel_tol=1e-6):
            raise SystemExit(f"pknn's tree weighs {weight}, but its peer's {theirs.output}")
        times = f"{ours.seconds:.2f} | {theirs.seconds:.2f} | {theirs.seconds / ours.seconds:.2f}"
        peaks = f"{ours.peak_mib:.0f} | {theirs.peak_mib:.0f}"
        print(f"| `{name}` | {times} | {tree.seconds:.2f} | {peaks} |", flush=True)


def in_little_memory() -> None:
    print("\n| `map_10m` under 256 MB | Seconds | MiB |\n|---|--:|--:|")
    calls = {
        "hdbscan": CLUSTERS,
        "spanning_tree": EDGES,
        "optics": "max(position), sum(reachability)",
    }
    for function, totals in calls.items():
        query = f"SELECT {totals} FROM {function}({sql_text(workload('map_10m'))})"
        run = run_csv(query, ["--memory-limit", "256M"])[0]
        print(f"| `{function}` | {run.seconds:.1f} | {run.peak_mib:.0f} |", flush=True)


if __name__ == "__main__":
    beside_the_peer()
    in_little_memory()
