#!/usr/bin/env python3
"""Time and peak memory under --memory-limit, against the bound of 1.25 x the limit + 150 MB.

usage: memory.py [pknn|lof|dbscan|kmeans|statements|shapes|idle ...]
"""

import sys

from measure import all_cores, build_pknn, measure
from statements import bound, idle, shapes, statements

PILE = "CASE WHEN id % 10 < 3 THEN 500 ELSE {0} END AS {0}"
WIDE_ID = "lpad(CAST(id AS TEXT), 500, '0') AS id"

# The aggregates that consume each function's result.
TOTALS = {
    "pknn": "max(id), max(neighbor_id), sum(rank), sum(distance)",
    "lof": "max(id), sum(x0), sum(x1), sum(k_distance), sum(lrd), sum(lof)",
    "dbscan": "max(id), sum(x0), sum(x1), max(cluster_id), bool_or(is_core)",
    "kmeans": "max(id), sum(x0), sum(x1), max(cluster_id), sum(distance)",
}
# name, rows, limit in MiB, call with {} for the points
CASES = [
    ("in memory", 10_000_000, None, "pknn({}, 5)"),
    ("spilled", 10_000_000, 128, "pknn({}, 5)"),
    ("spilled", 100_000_000, 1024, "pknn({}, 5)"),
    (
        "30% at one location",
        10_000_000,
        128,
        f"pknn((SELECT id, {PILE.format('x0')}, {PILE.format('x1')} FROM {{}}), 5)",
    ),
    ("`pivots => 1`", 10_000_000, 128, "pknn({}, 5, pivots => 1)"),
    ("500-byte ids", 1_000_000, 128, f"pknn((SELECT {WIDE_ID}, x0, x1 FROM {{}}), 5)"),
    ("k = 1,000", 100_000, 128, "pknn({}, 1000)"),
    ("`lof`, k = 20", 50_000_000, 1024, "lof({}, 20)"),
    ("`dbscan`, eps 0.02", 50_000_000, 1024, "dbscan({}, 0.02, min_samples => 10)"),
    ("`dbscan`, a cluster for each row", 10_000_000, 128, "dbscan({}, 0, min_samples => 1)"),
    (
        "`kmeans`, k = 20, 20 iterations",
        20_000_000,
        128,
        "kmeans({}, 20, max_iter => 20, tol => 0)",
    ),
]


def functions(chosen: list[str]) -> None:
    pknn = build_pknn()
    print("| Case | Rows | Limit, MiB | Seconds | ns a row | Peak MiB | Bound, MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, rows, limit, call in CASES:
        function = call.partition("(")[0]
        if function not in chosen:
            continue
        query = f"SELECT {TOTALS[function]} FROM {call.format(f'random_points({rows}, 2)')}"
        command = [
            pknn,
            "--quiet",
            "-c",
            query,
            *(["--memory-limit", f"{limit}M"] if limit else []),
        ]
        run = measure(command, all_cores())
        seconds, peak = run.seconds, run.peak_mib
        times = f"{seconds:.1f} | {seconds / rows * 1e9:,.0f}"
        peaks = f"{peak:.0f} | {bound(limit) if limit else ''}"
        print(f"| {name} | {rows:,} | {limit or ''} | {times} | {peaks} |", flush=True)


if __name__ == "__main__":
    others = {part.__name__: part for part in [statements, shapes, idle]}
    names = sys.argv[1:] or [*TOTALS, *others]
    if set(names) & set(TOTALS):
        functions(names)
    for part_name in filter(others.__contains__, names):
        others[part_name]()
