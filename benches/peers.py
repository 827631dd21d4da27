#!/usr/bin/env python3
"""Run pknn beside its peers, check that the answers agree, and print the ratios."""

import argparse
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from measure import (
    BENCHES,
    CACHE,
    Measured,
    all_cores,
    build_pknn,
    cargo_build,
    measure,
    median,
    sql_text,
    workload,
)

K = {"map_10m": 5, "uniform_3d": 10, "zipf_8d": 10, "zipf_16d": 10}


def run_pknn(pknn: str, path: Path, k: int, cores: Sequence[int]) -> Measured:
    sums = "count(*), sum(neighbor_id), sum(distance), sum(id), sum(rank)"
    query = f"SELECT {sums} FROM pknn({sql_text(path)}, {k})"
    run = measure([pknn, "--quiet", "--format", "csv", "-c", query], cores)
    return replace(run, output=run.output.splitlines()[1])


def run_peer(command: Sequence[str], path: Path, k: int) -> Measured:
    """A peer times itself, which leaves out its start-up."""
    run = measure([*command, path, str(k)], all_cores())
    seconds, sums = run.output.strip().split(",", 1)
    return replace(run, seconds=float(seconds), output=sums)


def check_agreement(name: str, ours: Measured, theirs: Measured) -> None:
    """The same pairs and neighbour ids; distances up to the order of their sum."""
    a, b = ours.output.split(","), theirs.output.split(",")
    if a[:2] != b[:2] or not math.isclose(float(a[2]), float(b[2]), rel_tol=1e-9):
        raise SystemExit(f"pknn gave {a[:3]}, but {name} gave {b[:3]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(K), help=", ".join(K))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--peers", nargs="*", choices=["kiddo", "scipy"], default=["kiddo", "scipy"]
    )
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(K):
        parser.error(f"unknown workloads: {', '.join(unknown)}")

    pknn = build_pknn()
    native = {"RUSTFLAGS": "-C target-cpu=native", "CARGO_TARGET_DIR": str(CACHE / "kiddo")}
    commands = {
        "kiddo": [cargo_build(BENCHES / "kiddo" / "Cargo.toml", "kiddo-peer", native)],
        "scipy": [sys.executable, str(BENCHES / "scipy_peer.py")],
    }
    print("| Workload | Program | Seconds | Times pknn's | Peak MiB |\n|---|---|--:|--:|--:|")
    for name in args.workloads:
        path, k = workload(name), K[name]
        runs: dict[str, list[Measured]] = {}
        for _ in range(args.runs):
            runs.setdefault("pknn", []).append(run_pknn(pknn, path, k, all_cores()))
            runs.setdefault("pknn, one core", []).append(run_pknn(pknn, path, k, all_cores()[:1]))
            for peer in args.peers:
                runs.setdefault(peer, []).append(run_peer(commands[peer], path, k))
        ours = median(runs["pknn"])
        for program, all_runs in runs.items():
            run = median(all_runs)
            check_agreement(program, ours, run)
            ratio = run.seconds / ours.seconds
            print(
                f"| `{name}` | {program} | {run.seconds:.2f} | {ratio:.2f} | {run.peak_mib:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
