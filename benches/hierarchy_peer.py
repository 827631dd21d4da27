#!/usr/bin/env python3
"""`hierarchy_peer.py FILE MIN_SAMPLES`: quitefastmst's tree under mutual reachability.

Prints the seconds after start-up, and then the tree's weight.
"""

import sys
import time

import numpy as np
import pyarrow.parquet as pq
from quitefastmst import mst_euclid


def main(path: str, min_samples: str) -> None:
    started = time.perf_counter()
    table = pq.read_table(path).drop_columns("id")
    points = np.column_stack([column.to_numpy() for column in table.columns])
    # Its M does not count the row.
    weights = mst_euclid(points, M=int(min_samples) - 1)[0]
    print(time.perf_counter() - started, weights.sum(), sep=",")


if __name__ == "__main__":
    main(*sys.argv[1:])
