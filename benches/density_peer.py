#!/usr/bin/env python3
"""`density_peer.py FILE lof K` or `density_peer.py FILE dbscan EPS MIN_SAMPLES`.

Prints the seconds after start-up, and then the totals that `density.py` asks of pknn.
"""

import os
import sys
import time

import numpy as np
import pyarrow.parquet as pq
from dbscan import DBSCAN
from numpy.typing import NDArray
from scipy.spatial import KDTree


def lof(points: NDArray[np.float64], k: str) -> list[float]:
    """Works in tree order throughout, so that a neighbour's values are near in memory."""
    order = KDTree(points, balanced_tree=False, compact_nodes=False)
    workers = len(os.sched_getaffinity(0))
    distances, ids = order.query(points[order.indices], int(k) + 1, workers=workers)
    positions = np.empty(len(points), np.int32)
    positions[order.indices] = np.arange(len(points))
    # The workload holds no duplicates or ties, so each row finds itself first.
    distances, neighbors = distances[:, 1:], positions[ids[:, 1:]]
    k_distances = distances[:, -1].copy()
    lrds = 1 / np.maximum(distances, k_distances[neighbors]).mean(axis=1)
    return [k_distances.sum(), lrds.sum(), (lrds[neighbors].mean(axis=1) / lrds).sum()]


def dbscan(points: NDArray[np.float64], eps: str, min_samples: str) -> list[float]:
    labels, is_core = DBSCAN(points, eps=float(eps), min_samples=int(min_samples))
    return [(labels >= 0).sum(), labels.max(), is_core.sum()]


def main(path: str, function: str, *arguments: str) -> None:
    started = time.perf_counter()
    table = pq.read_table(path).drop_columns("id")
    points = np.column_stack([column.to_numpy() for column in table.columns])
    totals = lof(points, *arguments) if function == "lof" else dbscan(points, *arguments)
    print(time.perf_counter() - started, *totals, sep=",")


if __name__ == "__main__":
    main(*sys.argv[1:])
