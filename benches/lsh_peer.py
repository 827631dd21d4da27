#!/usr/bin/env python3
"""`lsh_peer.py INDEX BASE QUERIES TRUTH RECALL`: faiss's `flat`, `ivf` or `hnsw` index.

TRUTH is a .npy of the true neighbours of evenly spaced queries. In a self-join, QUERIES is BASE.
Each build is searched at the least effort that reaches RECALL on them, and finding that effort is
not timed. Prints the fastest build's seconds, and then its recall and settings.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import faiss
import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
# Its name, the index, and a way to set the effort of a search.
Build = tuple[str, Any, Callable[[int], None]]
# A search that would take longer is timed on some of the queries, and scaled.
MOST_SEARCH_SECONDS = 20


def read(path: str) -> Vectors:
    column = pq.read_table(path, columns=["v"])["v"].combine_chunks()
    return np.asarray(column.values.to_numpy().reshape(len(column), -1))


def asked(truth: np.ndarray, queries: Vectors) -> np.ndarray:
    """The queries that `truth` is of."""
    return np.arange(len(truth)) * (len(queries) // len(truth))


def recall_of(ids: np.ndarray, truth: np.ndarray, queries: Vectors, base: Vectors) -> float:
    """A row as near as the last true neighbour counts, since peers settle ties their own way."""
    points = queries[asked(truth, queries), None]
    reach = np.linalg.norm(base[truth[:, -1:]] - points, axis=2)
    hits = (np.linalg.norm(base[ids] - points, axis=2) <= reach * (1 + 1e-6)) & (ids >= 0)
    if queries is base:
        hits &= ids != asked(truth, queries)[:, None]
    return float(hits.sum(axis=1).clip(max=truth.shape[1]).mean() / truth.shape[1])


def flat(base: Vectors) -> Iterator[Build]:
    index = faiss.IndexFlatL2(base.shape[1])
    index.add(base)
    yield "flat", index, lambda _: None


def ivf(base: Vectors) -> Iterator[Build]:
    for share in [0.25, 0.5, 1, 2]:
        lists = int(share * len(base) ** 0.5)
        index = faiss.IndexIVFFlat(faiss.IndexFlatL2(base.shape[1]), base.shape[1], lists)
        index.cp.max_points_per_centroid, index.cp.niter = 40, 5
        index.train(base)
        index.add(base)
        yield f"{lists} lists, nprobe", index, partial(setattr, index, "nprobe")


def hnsw(base: Vectors) -> Iterator[Build]:
    for links, effort in [(8, 16), (16, 40)]:
        index = faiss.IndexHNSWFlat(base.shape[1], links)
        index.hnsw.efConstruction = effort
        index.add(base)
        name = f"M {links}, efConstruction {effort}, efSearch"
        yield name, index, partial(setattr, index.hnsw, "efSearch")


def main(kind: str, base_path: str, queries_path: str, truth_path: str, wanted: float) -> None:
    truth, is_self_join = np.load(truth_path), base_path == queries_path
    k, started = truth.shape[1] + is_self_join, time.perf_counter()
    base = read(base_path)
    queries = base if is_self_join else read(queries_path)
    reading, results = time.perf_counter() - started, []
    started = time.perf_counter()
    for name, index, set_effort in {"flat": flat, "ivf": ivf, "hnsw": hnsw}[kind](base):
        building, effort, recall = time.perf_counter() - started, 0, 0.0
        while recall < wanted and effort < 5000:
            effort += 1 + effort // 4
            set_effort(effort)
            started = time.perf_counter()
            ids = index.search(queries[asked(truth, queries)], k)[1]
            each = (time.perf_counter() - started) / len(truth)
            recall = recall_of(ids, truth, queries, base)
        timed, started = queries[: int(MOST_SEARCH_SECONDS / each)], time.perf_counter()
        index.search(timed, k)
        searching = (time.perf_counter() - started) * len(queries) / len(timed)
        settings = name if kind == "flat" else f"{name} {effort}"
        results.append((recall < wanted, reading + building + searching, recall, settings))
        started = time.perf_counter()
    _, seconds, recall, settings = min(results)
    print(seconds, f"{recall:.3f} | {settings}", sep=",")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], sys.argv[4], float(sys.argv[5]))
