#!/usr/bin/env python3
"""Run pknn beside its peers, check that the answers agree, and print the ratios."""

import argparse
import math
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from measure import (
    BENCHES,
    CACHE,
    Measured,
    all_cores,
    build_pknn,
    cargo_build,
    measure_peer,
    median,
    run_join,
    sql_text,
    workload,
)


@dataclass
class Job:
    base: str
    k: int
    peers: Sequence[str]
    queries: str | None = None
    # Peers settle ties by their own order, and number the rows.
    has_comparable_ids: bool = True


JOBS = {
    "map_10m": Job("map_10m", 5, ["kiddo", "scipy"]),
    "uniform_3d": Job("uniform_3d", 10, ["kiddo", "scipy"]),
    "zipf_8d": Job("zipf_8d", 10, ["kiddo"]),
    "zipf_16d": Job("zipf_16d", 10, ["kiddo"]),
    "embeddings": Job("embeddings", 10, ["faiss"]),
    "gaussian_128d": Job("gaussian_128d", 10, ["faiss"]),
    "glosses": Job("glosses", 10, ["faiss"], has_comparable_ids=False),
    "map_join": Job("map_1m", 5, ["kiddo"], queries="map_next_1m"),
    "curves_10m": Job("curves_10m", 5, ["kiddo"]),
    "coastline": Job("coastline", 5, ["kiddo"], has_comparable_ids=False),
    "geonames": Job("geonames", 5, ["kiddo"], has_comparable_ids=False),
    "grid": Job("grid", 5, ["kiddo"], has_comparable_ids=False),
    "duplicates": Job("duplicates", 5, ["kiddo"], has_comparable_ids=False),
    "sorted": Job("sorted", 5, ["kiddo"]),
    "one_row_group": Job("one_row_group", 5, ["kiddo"]),
    "many_row_groups": Job("many_row_groups", 5, ["kiddo"]),
    "string_ids": Job("string_ids", 5, ["kiddo"], has_comparable_ids=False),
    "k_1": Job("map_1m", 1, ["kiddo"]),
    "k_100": Job("map_1m", 100, ["kiddo"]),
    "images_uint8": Job("images_uint8", 10, ["faiss"]),
    "images_float32": Job("images_float32", 10, ["faiss"]),
}


def run_pknn(pknn: str, job: Job, cores: Sequence[int]) -> Measured:
    base = sql_text(workload(job.base))
    if job.queries:
        return run_join(
            pknn, f"pknn_join({sql_text(workload(job.queries))}, {base}, {job.k})", cores
        )
    total = "sum(octet_length({}))" if job.base == "string_ids" else "sum({})"
    return run_join(pknn, f"pknn({base}, {job.k})", cores, total)


def run_peer(command: Sequence[str], job: Job) -> Measured:
    queries = [workload(job.queries)] if job.queries else []
    return measure_peer([*command, workload(job.base), str(job.k), *queries])


def check_agreement(name: str, job: Job, ours: Measured, theirs: Measured) -> None:
    """The same pairs and neighbour ids; distances up to the order of their sum."""
    a, b = ([float(number) for number in run.output.split(",")[:3]] for run in (ours, theirs))
    # faiss ranks by float32 products, so a few of its neighbours are wrong.
    tolerances = (0, 1e-3, 1e-5) if name == "faiss" else (0, 0, 1e-9)
    if not job.has_comparable_ids:
        a[1] = b[1]
    if not all(math.isclose(x, y, rel_tol=t) for x, y, t in zip(a, b, tolerances, strict=True)):
        raise SystemExit(f"pknn gave {a}, but {name} gave {b}")


def main() -> None:
    # Its input takes minutes to make, and a package of Debian's.
    usual = [name for name in JOBS if name != "glosses"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=usual, help=", ".join(JOBS))
    parser.add_argument("--runs", type=int, default=3)
    peers = ["kiddo", "scipy", "faiss"]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--avx2", action="store_true", help="keep every program from AVX-512")
    parser.add_argument("--one-core", action="store_true", help="also run pknn on one core")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(JOBS):
        parser.error(f"unknown workloads: {', '.join(unknown)}")

    pknn = build_pknn()
    processor = "x86-64-v3" if args.avx2 else "native"
    native = {"RUSTFLAGS": f"-C target-cpu={processor}", "CARGO_TARGET_DIR": str(CACHE / processor)}
    if args.avx2:
        os.environ.update(PKNN_NO_AVX512="1", FAISS_OPT_LEVEL="avx2", OPENBLAS_CORETYPE="Haswell")
    commands = {
        "kiddo": [cargo_build(BENCHES / "kiddo" / "Cargo.toml", "kiddo-peer", native)],
        "scipy": [sys.executable, str(BENCHES / "scipy_peer.py")],
        "faiss": [sys.executable, str(BENCHES / "faiss_peer.py")],
    }
    print("| Workload | Program | Seconds | Times pknn's | Peak MiB |\n|---|---|--:|--:|--:|")
    for name in args.workloads:
        job = JOBS[name]
        runs: dict[str, list[Measured]] = {}
        for _ in range(args.runs):
            runs.setdefault("pknn", []).append(run_pknn(pknn, job, all_cores()))
            if args.one_core:
                runs.setdefault("pknn, one core", []).append(run_pknn(pknn, job, all_cores()[:1]))
            for peer in filter(args.peers.__contains__, job.peers):
                runs.setdefault(peer, []).append(run_peer(commands[peer], job))
        ours = median(runs["pknn"])
        for program, all_runs in runs.items():
            run = median(all_runs)
            check_agreement(program, job, ours, run)
            ratio = run.seconds / ours.seconds
            print(
                f"| `{name}` | {program} | {run.seconds:.2f} | {ratio:.2f} | {run.peak_mib:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
