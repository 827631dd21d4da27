#!/usr/bin/env python3
"""One peer of embeddings.py. Prints its seconds without start-up, and then its answer.

`kmeans FILE` gives the inertia. `pynndescent FILE TRUTH RECALL` gives the recall and the setting of
the fewest neighbours that reach RECALL; compiling and finding that setting are not timed.
"""

import sys
import time
import warnings

import numpy as np
from lsh_peer import asked, read, recall_of


def kmeans(path: str) -> tuple[float, str]:
    from sklearn.cluster import KMeans

    started = time.perf_counter()
    rows = read(path)
    fit = KMeans(256, init=rows[:256], n_init=1, max_iter=20, tol=0).fit(rows)
    return time.perf_counter() - started, str(fit.inertia_)


def pynndescent(path: str, truth_path: str, wanted: str) -> tuple[float, str]:
    from pynndescent import NNDescent

    truth, started = np.load(truth_path), time.perf_counter()
    rows = read(path).copy()
    reading = time.perf_counter() - started
    NNDescent(rows[:5000], n_neighbors=11, n_jobs=-1)
    for neighbors in (11, 13, 15, 17, 20, 24, 30, 40, 60):
        started = time.perf_counter()
        ids = NNDescent(rows, n_neighbors=neighbors, n_jobs=-1, random_state=0).neighbor_graph[0]
        seconds = reading + time.perf_counter() - started
        recall = recall_of(ids[asked(truth, rows), : truth.shape[1] + 1], truth, rows, rows)
        if recall >= float(wanted):
            break
    return seconds, f"{recall:.3f} | n_neighbors {neighbors}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peer, *arguments = sys.argv[1:]
    print(*(kmeans(*arguments) if peer == "kmeans" else pynndescent(*arguments)), sep=",")
