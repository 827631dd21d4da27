#!/usr/bin/env python3
"""`scipy_peer.py FILE K`: a self-join on scipy's KDTree, with queries in tree order.

Prints the seconds after start-up, the pairs, and the sums of neighbour ids and distances.
"""

import os
import sys
import time

import numpy as np
import pyarrow.parquet as pq
from scipy.spatial import KDTree


def main(path: str, k: int) -> None:
    started = time.perf_counter()
    table = pq.read_table(path).drop_columns("id")
    points = np.column_stack([column.to_numpy() for column in table.columns])
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    workers = len(os.sched_getaffinity(0))
    distances, ids = tree.query(points[tree.indices], k + 1, workers=workers)
    # The workloads hold no duplicates, so each row finds itself first.
    sums = (ids[:, 1:].size, ids[:, 1:].sum(), distances[:, 1:].sum())
    print(time.perf_counter() - started, *sums, sep=",")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
