#!/usr/bin/env python3
"""Shuffled bytes, balance and speed-up of map_10m on workers of this machine."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from measure import all_cores, build_pknn, counter, measure, median, sql_text, workload


@contextmanager
def worker_processes(
    pknn: str, cores: Sequence[int], flags: Sequence[str] = ()
) -> Iterator[tuple[str, list[subprocess.Popen[str]]]]:
    """Starts a one-thread worker on each core, and gives their URLs too."""
    processes, urls = [], []
    try:
        for core in cores:
            command = ["taskset", "-c", str(core), pknn, "worker", "--listen", "127.0.0.1:0"]
            command += ["--threads", "1", *flags]
            processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            assert processes[-1].stderr
            urls.append(processes[-1].stderr.readline().split()[-1])
        yield ",".join(urls), processes
    finally:
        for process in processes:
            process.terminate()
            process.wait()


@contextmanager
def workers(pknn: str, cores: Sequence[int]) -> Iterator[str]:
    with worker_processes(pknn, cores) as (urls, _):
        yield urls


def main() -> None:
    pknn, cores = build_pknn(), all_cores()
    sums = "sum(id), sum(neighbor_id), sum(rank), max(distance)"
    query = f"SELECT {sums} FROM pknn({sql_text(workload('map_10m'))}, 5)"
    expected = measure([pknn, "--quiet", "-c", query], cores).output

    with workers(pknn, (cores * 3)[:3]) as urls:
        plan = measure(
            [pknn, "--quiet", "--workers", urls, "-c", f"EXPLAIN ANALYZE {query}"], cores
        ).output
    load = counter(plan, "RouteExec", "bytes_shuffled")
    later = sum(
        counter(plan, step, "bytes_shuffled") for step in ["InitialSearchExec", "SupportExec"]
    )
    fullest = counter(plan, "PknnExec", "fullest_worker_rows") / (
        counter(plan, "PknnExec", "rows") / 3
    )
    print(f"3 workers: {load / 1e6:.0f} MB shuffled in the load, {later / load:.1%} after it")
    print(f"3 workers: the fullest holds {fullest:.2f} times the mean")

    seconds = {}
    for count in (1, 2):
        with workers(pknn, cores[:count]) as urls:
            runs = [
                measure([pknn, "--quiet", "--workers", urls, "-c", query], cores) for _ in range(3)
            ]
        if any(run.output != expected for run in runs):
            raise SystemExit(f"{count} workers gave another answer")
        seconds[count] = median(runs).seconds
    one, two = seconds[1], seconds[2]
    print(f"1 worker: {one:.2f} s; 2 workers: {two:.2f} s; {one / two:.2f} times as fast")


if __name__ == "__main__":
    main()
