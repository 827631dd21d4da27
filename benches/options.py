#!/usr/bin/env python3
"""What each metric, groups and other options cost, on a million 2-d rows with k = 5."""

from measure import all_cores, build_pknn, median, run_join, sql_text, workload

RUNS = 5
FLAT = "metric => 'euclidean'"
OPTIONS = {
    "euclidean": FLAT,
    "manhattan": "metric => 'manhattan'",
    "chebyshev": "metric => 'chebyshev'",
    "haversine": "metric => 'haversine'",
    "1 group": f"{FLAT}, partition_by => 'one'",
    "100 groups": f"{FLAT}, partition_by => 'few'",
    "100,000 groups": f"{FLAT}, partition_by => 'many'",
    "`standardize`": f"{FLAT}, standardize => true",
    "`include_ties`": f"{FLAT}, include_ties => true",
}


def main() -> None:
    pknn = build_pknn()
    places = "x0 * 0.3 - 150 AS lon, x1 * 0.15 - 75 AS lat"
    groups = "id % 1 AS one, id % 100 AS few, id % 100000 AS many"
    table = f"(SELECT id, {places}, {groups} FROM {sql_text(workload('map_1m'))})"
    calls = [f"pknn({table}, 5, features => ['lon', 'lat'], {more})" for more in OPTIONS.values()]
    rounds = [[run_join(pknn, call, all_cores()) for call in calls] for _ in range(RUNS)]
    seconds = [median(runs).seconds for runs in zip(*rounds, strict=True)]
    print("| Option | Seconds | Times euclidean's |\n|---|--:|--:|")
    for name, taken in zip(OPTIONS, seconds, strict=True):
        print(f"| {name} | {taken:.2f} | {taken / seconds[0]:.2f} |")


if __name__ == "__main__":
    main()
