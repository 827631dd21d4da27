#!/usr/bin/env python3
"""GeoNames' places, each to its nearest river or land, beside GEOS and SedonaDB."""

import math
import sys

from measure import (
    BENCHES,
    all_cores,
    build_pknn,
    measure_peer,
    median,
    run_csv,
    run_join,
    sql_text,
    workload,
)

RUNS = 5
# A peer searches one place in so many.
EVERY = {"rivers": 10, "lands": 100}


def main() -> None:
    places = workload("geonames")
    print("| Base | Plane, s | Sphere, s | MiB | GEOS, s | SedonaDB, s | Times the faster |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, every in EVERY.items():
        sides = f"{sql_text(places)}, {sql_text(workload(name))}, 1, features => ['x0', 'x1']"
        plane, sphere = (
            f"pknn_join({sides}, base_features => 'geometry', metric => '{it}')"
            for it in ("euclidean", "haversine")
        )
        flat, round_ = (
            median([run_join(build_pknn(), it, all_cores()) for _ in range(RUNS)])
            for it in (plane, sphere)
        )
        total = float(run_csv(f"SELECT sum(distance) FROM {plane} WHERE id % {every} = 0")[1][0][0])
        command = [
            sys.executable,
            str(BENCHES / "geometries_peer.py"),
            str(places),
            str(workload(name)),
        ]
        peers = [measure_peer([*command, str(every), it]) for it in ("geos", "sedonadb")]
        if not all(math.isclose(total, float(it.output), rel_tol=1e-9) for it in peers):
            raise SystemExit(f"pknn's distances add up to {total}, but its peers' to {peers}")
        ours = f"{flat.seconds:.2f} | {round_.seconds:.2f} | {flat.peak_mib:.0f}"
        theirs = " | ".join(f"{it.seconds:.1f}" for it in peers)
        ratio = min(it.seconds for it in peers) / flat.seconds
        print(f"| `{name}` | {ours} | {theirs} | {ratio:.0f} |", flush=True)


if __name__ == "__main__":
    main()
