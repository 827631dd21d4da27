"""Whole statements under a memory limit, input that is refused, and workers at rest."""

import gzip
import subprocess
import tempfile
import time
from pathlib import Path

from cluster import worker_processes
from measure import all_cores, build_pknn, measure, run_csv, sql_text, workload

JOIN = "pknn(random_points(1000000, 2), 5)"
VECTOR = f"[{', '.join(f'x{axis}::REAL' for axis in range(384))}]"
# Text that does not compress.
TEXT = "array_to_string([{}], '')"
FEW_HUGE = "array_repeat(x0, CASE id % 4000 WHEN 0 THEN 400000 ELSE 2 END)"


def noise(hashes: int) -> str:
    return TEXT.format(", ".join(f"md5(id || '-{at}')" for at in range(hashes)))


# Each is written under the default limit, so its row groups are large.
FILES = {
    "vectors": f"SELECT id, {VECTOR} AS v FROM random_points(200000, 384)",
    "notes": f"SELECT *, {noise(156)} AS note FROM random_points(2000, 2)",
    "pages": f"SELECT *, repeat({noise(31)}, 100) AS page FROM random_points(8000, 2)",
    "lists": f"SELECT *, {FEW_HUGE} AS list FROM random_points(20000, 2)",
    "book": "SELECT string_agg(concat('w', value % 3e6::INT), ' ') AS text FROM range(4000000)",
}
XY = "features => ['x0', 'x1']"
# name, limit in MiB, query, and what follows the target of its COPY
STATEMENTS = [
    ("A join, `ORDER BY id, rank`", 128, f"SELECT * FROM {JOIN} ORDER BY id, rank", ""),
    ("`lof`, sorted", 128, "SELECT * FROM lof(random_points(3000000, 2), 10) ORDER BY lof", ""),
    ("A file of 10M rows, sorted", 128, "SELECT * FROM {map_10m} ORDER BY x0", ""),
    ("200k x 384 floats, sorted", 128, "SELECT * FROM {vectors} ORDER BY id DESC", ""),
    (
        "`QUALIFY row_number()`",
        128,
        f"SELECT * FROM {JOIN} QUALIFY row_number() OVER (PARTITION BY rank ORDER BY id) < 300",
        "",
    ),
    ("`lag`", 128, f"SELECT lag(distance) OVER (ORDER BY id, rank) FROM {JOIN}", ""),
    ("`avg` over each id", 128, f"SELECT avg(distance) OVER (PARTITION BY id) FROM {JOIN}", ""),
    ("`GROUP BY`, 5M groups", 128, f"SELECT id, rank, avg(distance) FROM {JOIN} GROUP BY 1, 2", ""),
    (
        "A result joined to 10M rows",
        128,
        f"SELECT n.*, p.x0 FROM {JOIN} n JOIN {{map_10m}} p ON p.id = n.neighbor_id",
        "",
    ),
    ("200k x 384 floats", 128, "SELECT * FROM {vectors}", ""),
    ("`kmeans`, 300k x 128", 256, "SELECT * FROM kmeans(random_points(300000, 128), 4)", ""),
    ("1,000 folders", 64, f"SELECT *, id % 1000 AS p FROM {JOIN}", "PARTITIONED BY (p)"),
    ("`kmeans`, 5 KB of text a row", 64, "SELECT * FROM kmeans({notes}, 4)", ""),
    ("`lof`, 100 KB of text a row", 64, "SELECT * FROM lof({pages}, 5)", ""),
    ("`lof`, five lists of 3 MB", 64, f"SELECT * FROM lof({{lists}}, 5, {XY})", ""),
    ("`lof(dbscan(..))`", 64, "SELECT * FROM lof(dbscan(random_points(3000000, 2), 0.02), 10)", ""),
    ("`lof`, 10,000 columns", 512, "SELECT * FROM lof(random_points(50, 10000), 5)", ""),
]
REFUSED = [
    ("`ntile`", 128, f"SELECT ntile(4) OVER (ORDER BY distance) FROM {JOIN}"),
    ("Keeping five lists of 3 MB", 64, f"SELECT * FROM pknn({{lists}}, 9, {XY}, keep => 'list')"),
    ("A document of 4M words", 64, "SELECT * FROM vectorize({book})"),
    ("4,096 parts", 64, "SELECT * FROM balance(random_points(100000, 1), 4096, bins => 4000)"),
    ("A CSV cell of 400 MB", 256, "SELECT * FROM {cell}"),
]
# Each takes a number of rows.
SHAPES = {
    "At a pole": "pknn((SELECT value / 1e4 AS lon, 90.0 AS lat FROM range({0})), 5)",
    "Scaled by 1e-170": (
        "pknn((SELECT id, x0 * 1e-170 AS x, x1 * 1e-170 AS y FROM random_points({0}, 2)), 5)"
    ),
    "Chebyshev, two lines": (
        "pknn_join((SELECT value * 1e-3 AS x, 5000.0 AS y FROM range({0})), "
        "(SELECT value * 1e-3 AS x, 0.0 AS y FROM range({0})), 5, metric => 'chebyshev')"
    ),
    "Far from a diagonal": (
        "pknn_join((SELECT value + 10.0 * {0} AS x, value - 10.0 * {0} AS y FROM range({0})), "
        "(SELECT value * 1.0 AS x, value * 1.0 AS y FROM range({0})), 5)"
    ),
}


def bound(limit: int) -> str:
    return f"{1.25 * limit + 150e6 / 2**20:.0f}"


def write_inputs(folder: Path) -> dict[str, str]:
    paths = {name: sql_text(folder / f"{name}.parquet") for name in FILES}
    for name, query in FILES.items():
        run_csv(f"COPY ({query}) TO {paths[name]}")
    with gzip.open(folder / "cell.csv.gz", "wb", compresslevel=1) as file:
        file.writelines([b"id,text\n1,", *[b"a" * 10**6] * 400])
    return paths | {
        "cell": sql_text(folder / "cell.csv.gz"),
        "map_10m": sql_text(workload("map_10m")),
    }


def statements() -> None:
    print("| Statement | Limit, MiB | Seconds on 1, 2 and 8 threads | Peak, MiB | Bound, MiB |")
    print("|---|--:|--:|--:|--:|")
    cases: list[tuple[str, int, str, str | None]] = [*STATEMENTS]
    cases += [(f"{name}: refused", limit, query, None) for name, limit, query in REFUSED]
    with tempfile.TemporaryDirectory() as folder:
        paths = write_inputs(Path(folder))
        for name, limit, query, rest in cases:
            target = sql_text(Path(folder, "folders" if rest else "result.parquet"))
            copy = f"COPY ({query.format(**paths)}) TO {target} {rest or ''}"
            copy += " OPTIONS (mode 'overwrite')"
            command = [build_pknn(), "--quiet", "--memory-limit", f"{limit}M", "-c", copy]
            runs = [
                measure([*command, "--threads", threads], all_cores(), status=int(rest is None))
                for threads in ["1", "2", "8"]
            ]
            seconds = ", ".join(f"{run.seconds:.1f}" for run in runs)
            peak = max(run.peak_mib for run in runs)
            print(f"| {name} | {limit} | {seconds} | {peak:.0f} | {bound(limit)} |", flush=True)


def shapes() -> None:
    print("| Rows | 20,000, s | 200,000, s |\n|---|--:|--:|")
    for name, call in SHAPES.items():
        queries = [
            f"SELECT sum(neighbor_id) FROM {call.format(rows)}" for rows in [20_000, 200_000]
        ]
        print(
            f"| {name} | {' | '.join(f'{run_csv(query)[0].seconds:.2f}' for query in queries)} |",
            flush=True,
        )


def own_mib(process: subprocess.Popen[str]) -> int:
    """Resident, and of no file."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) // 1024


def idle() -> None:
    calls = [JOIN, "lof(random_points(300000, 2), 10)", "kmeans(random_points(200000, 8), 5)"]
    calls += ["dbscan((SELECT *, x0 * 2 AS x2 FROM random_points(200000, 2) LIMIT 199999), 1)"]
    with worker_processes(build_pknn(), all_cores(), ["--memory-limit", "128M"]) as (
        urls,
        processes,
    ):
        before = [*map(own_mib, processes)]
        for call in calls * 10:
            run_csv(f"SELECT count(*) FROM {call}", ["--workers", urls])
        time.sleep(3)
        after = [*map(own_mib, processes)]
    print(f"Idle workers hold {before} MiB at first, and {after} after 40 queries")
