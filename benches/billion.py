#!/usr/bin/env python3
"""Join 1.19 billion 2-d rows with k = 5, and check 1,000 of them by a streaming brute force."""

import argparse
import json
import shutil
import tempfile

from measure import all_cores, build_pknn, measure

K = 5
COLUMNS = ["id", "neighbor_id", "rank", "distance"]
CHECKED_ROWS = 1000
DISK_BYTES_PER_ROW = 30
# The brute force skips rows outside the grid squares that a ball touches; this many span one unit.
GRID = 20


def rows_of(pknn: str, query: str) -> list[dict[str, float]]:
    return json.loads(
        measure([pknn, "--quiet", "--format", "json", "-c", query], all_cores()).output
    )


def brute_force(
    pknn: str, points: str, radii: dict[int, float], stride: int
) -> list[dict[str, float]]:
    """The K nearest of each checked row, in plain SQL over a second stream of all the rows.

    A reported k-distance is only used as a search radius: if it is too small, fewer than K rows
    are found, and if too large, nearer ones are. Either way the comparison fails.
    """
    values = ", ".join(f"({row}, {radius * 1.001 + 1e-9!r})" for row, radius in radii.items())

    def square(x: str) -> str:
        return f"CAST(floor(({x}) * {GRID}) AS BIGINT)"

    def span(axis: str) -> str:
        return f"unnest(generate_series({square(f'{axis} - r')}, {square(f'{axis} + r')}))"

    return rows_of(
        pknn,
        f"""
        CREATE TABLE balls AS SELECT id, x0, x1, r FROM (VALUES {values}) v(id, r)
        JOIN (SELECT * FROM {points} WHERE id % {stride} = 0) USING (id);
        CREATE TABLE squares AS SELECT *, {span("x1")} AS g1
        FROM (SELECT *, {span("x0")} AS g0 FROM balls);
        SELECT * FROM (
            SELECT id, neighbor_id, distance,
                row_number() OVER (PARTITION BY id ORDER BY distance, neighbor_id) AS rank
            FROM (
                SELECT q.id, p.id AS neighbor_id, r,
                    sqrt((q.x0 - p.x0) * (q.x0 - p.x0) + (q.x1 - p.x1) * (q.x1 - p.x1)) AS distance
                FROM squares q JOIN {points} p ON g0 = {square("p.x0")} AND g1 = {square("p.x1")})
            WHERE distance <= r AND id <> neighbor_id)
        WHERE rank <= {K} ORDER BY id, rank""",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_190_000_000)
    parser.add_argument("--memory-limit", default="8G")
    args = parser.parse_args()
    if shutil.disk_usage(tempfile.gettempdir()).free < DISK_BYTES_PER_ROW * args.rows:
        raise SystemExit(
            f"{tempfile.gettempdir()} needs {DISK_BYTES_PER_ROW * args.rows / 1e9:.0f} GB free"
        )

    pknn, points, stride = build_pknn(), f"random_points({args.rows}, 2)", args.rows // CHECKED_ROWS
    # One pass both sums every row and collects the checked ones.
    kept = ", ".join(
        f"array_agg({name}) FILTER (WHERE id % {stride} = 0) AS {name}" for name in COLUMNS
    )
    sums = "count(*) AS pairs, sum(distance) AS total"
    query = f"SELECT {sums}, {kept} FROM pknn({points}, {K})"
    command = [
        pknn,
        "--quiet",
        "--memory-limit",
        args.memory_limit,
        "--format",
        "json",
        "-c",
        query,
    ]
    run = measure(command, all_cores())
    [result] = json.loads(run.output)
    print(
        f"{result['pairs']:,} pairs in {run.seconds:.0f} s; peak {run.peak_mib:.0f} MiB", flush=True
    )

    found = sorted(zip(*(result[name] for name in COLUMNS), strict=True))
    radii = {row: distance for row, _, rank, distance in found if rank == K}
    expected = sorted(
        tuple(row[name] for name in COLUMNS) for row in brute_force(pknn, points, radii, stride)
    )
    if result["pairs"] != K * args.rows or len(radii) < CHECKED_ROWS or found != expected:
        raise SystemExit("the result differs from brute force")
    print(f"{len(radii):,} rows equal brute force")


if __name__ == "__main__":
    main()
