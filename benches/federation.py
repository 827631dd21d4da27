#!/usr/bin/env python3
"""Measure federated_knn against owner processes on loopback: accuracy, latency and bytes.

Each owner has a million rows in three Gaussian hot spots of its own.
"""

import csv
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import build_pknn, counter, run_csv, sql_text
from numpy.typing import NDArray

ROWS = 1_000_000
QUERIES = 200
METHODS = ["rounds => 1", "rounds => 4", "rounds => 8", "method => 'exact'"]


def rows_of(owner: int) -> NDArray[np.float64]:
    random = np.random.default_rng(owner)
    return random.random((3, 2))[random.integers(3, size=ROWS)] + random.normal(0, 0.08, (ROWS, 2))


@contextmanager
def federation(owners: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, flags = Path(name), []
        for owner in range(owners):
            x, y = rows_of(owner).T
            table = pa.table({"id": np.arange(ROWS) + owner * ROWS, "x": x, "y": y})
            pq.write_table(table, folder / f"{owner}.parquet")
            flags.append(f"--owner=o{owner},127.0.0.1:0,{folder}/{owner}.parquet")
        init = ["federation", "init", name, "--features=x,y", "--share=id,x,y"]
        subprocess.check_call([build_pknn(), *init, *flags])
        file = folder / "federation.toml"
        for owner in range(owners):
            config, log = folder / f"o{owner}" / "owner.toml", folder / f"{owner}.log"
            config.write_text(config.read_text().replace("second = 100.0", "second = 1e6"))
            command = [build_pknn(), "owner", "--config", str(config)]
            process = subprocess.Popen(command, stderr=stack.enter_context(log.open("w")))
            stack.callback(process.wait)
            stack.callback(process.terminate)
            while not log.read_text().endswith("\n"):
                time.sleep(0.05)
            file.write_text(file.read_text().replace("127.0.0.1:0", log.read_text().split()[-1], 1))
        yield file


def timed(calls: list[str], k: int) -> tuple[list[list[float]], float]:
    """Each query's distances, and the median milliseconds from one result to the next."""
    script = ";".join(f"SELECT * FROM {call}" for call in calls)
    command = [build_pknn(), "--quiet", "--format", "csv", "-c", script]
    results, ends = [], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        for _ in calls:
            lines = [process.stdout.readline() for _ in range(k + 1)]
            ends.append(time.perf_counter())
            results.append([float(row["distance"]) for row in csv.DictReader(lines)])
    return results, 1000 * statistics.median(np.diff(ends))


def main() -> None:
    print("| Owners | k | Accuracy, ms and kB: 1 round | 4 rounds | 8 rounds | Exact |")
    print("|--:|--:|--:|--:|--:|--:|")
    for owners, ks in [(3, [64]), (6, [16, 64, 256, 1024]), (10, [64])]:
        rows, random = np.concatenate([*map(rows_of, range(owners))]), np.random.default_rng(99)
        points = random.choice(rows, QUERIES) + random.normal(0, 0.001, (QUERIES, 2))
        (xs, ys), most = rows.T.copy(), max(ks)
        squares = (np.partition((xs - x) ** 2 + (ys - y) ** 2, most)[:most] for x, y in points)
        truth = np.sqrt([np.sort(nearest) for nearest in squares])
        with federation(owners) as file:
            for k in ks:
                cells = []
                for method in METHODS:
                    start = f"federated_knn({sql_text(file)}"
                    calls = [f"{start}, [{x:.17e}, {y:.17e}], {k}, {method})" for x, y in points]
                    found, latency = timed(calls, k)
                    accuracy = np.mean(np.array(found) <= truth[:, k - 1 : k])
                    plan = run_csv(f"EXPLAIN ANALYZE SELECT * FROM {calls[0]}")[0].output
                    sent = counter(plan, "FederatedKnnExec", "message_bytes")
                    cells.append(f"{accuracy:.3f}, {latency:.1f}, {sent / 1000:.0f}")
                print(f"| {owners} | {k} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
