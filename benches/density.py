#!/usr/bin/env python3
"""Run `lof` and `dbscan` beside their peers, check that the answers agree, and print the ratios."""

import math
import sys

from measure import (
    BENCHES,
    all_cores,
    build_pknn,
    measure,
    measure_peer,
    median,
    sql_text,
    workload,
)

RUNS = 7
# The first three totals are the peers' too; the others consume the remaining columns.
LOF = "sum(k_distance), sum(lrd), sum(lof), sum(id), sum(x0), sum(x1)"
DBSCAN = "count(cluster_id), max(cluster_id), sum(is_core::INT), sum(id), sum(x0), sum(x1)"
# workload, totals, call with {} for the input, the peer's arguments
JOBS = [
    ("map_1m", LOF, "lof({}, 20)", ["lof", "20"]),
    *(
        (name, DBSCAN, f"dbscan({{}}, {eps}, min_samples => 10)", ["dbscan", eps, "10"])
        for name, eps in [("geonames", "0.1"), ("map_1m", "0.02"), ("map_1m", "2.0")]
    ),
]


def main() -> None:
    pknn = build_pknn()
    print("| Call | pknn, s | Peer, s | Times pknn's | pknn, MiB | Peer, MiB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, totals, call, arguments in JOBS:
        path = workload(name)
        query = f"SELECT {totals} FROM {call.format(sql_text(path))}"
        our_runs, their_runs = [], []
        for _ in range(RUNS):
            our_runs.append(measure([pknn, "-q", "--format", "csv", "-c", query], all_cores()))
            peer = [sys.executable, str(BENCHES / "density_peer.py"), str(path), *arguments]
            their_runs.append(measure_peer(peer))
        ours, theirs = median(our_runs), median(their_runs)
        pairs = zip(ours.output.splitlines()[1].split(","), theirs.output.split(","), strict=False)
        if not all(math.isclose(float(a), float(b), rel_tol=1e-9) for a, b in pairs):
            raise SystemExit(f"pknn gave {ours.output}, but its peer gave {theirs.output}")
        times = f"{ours.seconds:.2f} | {theirs.seconds:.2f} | {theirs.seconds / ours.seconds:.2f}"
        peaks = f"{ours.peak_mib:.0f} | {theirs.peak_mib:.0f}"
        print(f"| `{call.format(name)}` | {times} | {peaks} |", flush=True)


if __name__ == "__main__":
    main()
