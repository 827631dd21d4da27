#!/usr/bin/env python3
"""`faiss_peer.py FILE K`: a self-join of the column `v` on faiss's flat index.

Prints the seconds after start-up, the pairs, and the sums of neighbour ids and distances.
"""

import sys
import time

import faiss
import numpy as np
import pyarrow.parquet as pq


def main(path: str, k: int) -> None:
    started = time.perf_counter()
    column = pq.read_table(path, columns=["v"])["v"].combine_chunks()
    vectors = column.values.to_numpy().reshape(len(column), -1).astype("f4", copy=False)
    squares, ids = faiss.knn(vectors, vectors, k + 1)
    # Each row finds itself, or a copy, first.
    sums = (ids[:, 1:].size, ids[:, 1:].sum(), np.sqrt(squares[:, 1:]).sum(dtype="f8"))
    print(time.perf_counter() - started, *sums, sep=",")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
