"""Builds the programs, and runs one while measuring its time and peak memory."""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

BENCHES = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("PKNN_CACHE", Path.home() / ".cache" / "pknn"))
# EXPLAIN ANALYZE abbreviates its counts.
UNITS = {"": 1, "K": 1e3, "M": 1e6, "B": 1e9}
REAL_WORKLOADS = ("glosses", "tokens", "rivers", "lands")


@dataclass
class Measured:
    seconds: float
    peak_mib: float
    output: str


def cargo_build(
    manifest: Path, name: str, environment: dict[str, str], flags: Sequence[str] = ()
) -> str:
    """The path of a release build of the program `name`."""
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics"]
    command += ["--manifest-path", str(manifest), *flags]
    messages = subprocess.check_output(command, env=os.environ | environment, text=True)
    for message in map(json.loads, messages.splitlines()):
        if message.get("executable") and message["target"]["name"] == name:
            return str(message["executable"])
    raise SystemExit(f"cargo built no program called {name}")


@cache
def build_pknn() -> str:
    """The variable PKNN may name another build, to compare with."""
    return os.environ.get("PKNN") or cargo_build(BENCHES.parent / "Cargo.toml", "pknn", {})


def workload(name: str) -> Path:
    path = CACHE / "workloads" / f"{name}.parquet"
    if not path.exists():
        # Apart, since a child's peak memory starts from its parent's.
        script = "real_workloads.py" if name in REAL_WORKLOADS else "workloads.py"
        subprocess.check_call([sys.executable, BENCHES / script, path.parent, name])
    return path


def sql_text(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def measure(command: Sequence[str | Path], cores: Sequence[int], status: int = 0) -> Measured:
    """Runs `command` on `cores` alone. It must end with that `status`."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            ["taskset", "-c", ",".join(map(str, cores)), *command], stdout=output
        )
        _, ending, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(ending)
        if process.returncode != status:
            raise SystemExit(f"{command} ended with {process.returncode}")
        output.seek(0)
        return Measured(seconds, usage.ru_maxrss / 1024, output.read())


def measure_peer(command: Sequence[str | Path]) -> Measured:
    """A peer prints its own time, which leaves out its start-up, and then its answer."""
    run = measure(command, all_cores())
    seconds, answer = run.output.strip().split(",", 1)
    return replace(run, seconds=float(seconds), output=answer)


def run_csv(sql: str, flags: Sequence[str] = ()) -> tuple[Measured, list[Sequence[str]]]:
    """Also returns the rows of the result."""
    run = measure([build_pknn(), "--quiet", "--format", "csv", *flags, "-c", sql], all_cores())
    return run, [*csv.reader(run.output.splitlines()[1:])]


def run_join(
    pknn: str, call: str, cores: Sequence[int], of_ids: str = "sum({})", flags: Sequence[str] = ()
) -> Measured:
    """Its output is the number of pairs, and then the sum of each column."""
    neighbors, ids = of_ids.format("neighbor_id"), of_ids.format("id")
    sums = f"count(*), {neighbors}, sum(distance), {ids}, sum(rank)"
    query = f"SELECT {sums} FROM {call}"
    run = measure([pknn, "--quiet", "--format", "csv", *flags, "-c", query], cores)
    return replace(run, output=run.output.splitlines()[1])


def counter(plan: str, operator: str, name: str) -> float:
    found = re.search(rf"{operator}\b.*\b{name}=([\d.]+) ?([KMB]?)", plan)
    if not found:
        raise SystemExit(f"{operator} shows no {name}")
    return float(found[1]) * UNITS[found[2]]


def median(runs: Sequence[Measured]) -> Measured:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def all_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))
