#!/usr/bin/env python3
"""One peer of clustering.py. Prints its seconds without start-up, and then its answer."""

import sys
import time
import warnings

import numpy as np
import pyarrow.parquet as pq
from skfuzzy import cmeans
from sklearn.cluster import KMeans
from sklearn.mixture import BayesianGaussianMixture


def read(path: str, dtype: str) -> np.ndarray:
    table = pq.read_table(path).drop_columns("id")
    return np.stack([column.to_numpy() for column in table.columns], axis=1, dtype=dtype)


def kmeans(path: str) -> float:
    """The inertia."""
    rows = read(path, "f4")
    return float(KMeans(100, init=rows[:100], n_init=1, max_iter=20, tol=0).fit(rows).inertia_)


def fuzzy_kmeans(path: str) -> float:
    """The sum of every row's greatest membership."""
    rows = read(path, "f8")
    squares = (rows**2).sum(axis=1) - 2 * rows[:20] @ rows.T + (rows[:20] ** 2).sum(axis=1)[:, None]
    shares = 1 / np.maximum(squares, 1e-100)
    memberships = cmeans(rows.T, 20, 2, error=0, maxiter=21, init=shares / shares.sum(axis=0))[1]
    return float(memberships.max(axis=0).sum())


def dirichlet(path: str) -> float:
    """The number of clusters that label a row."""
    mixture = BayesianGaussianMixture(n_components=30, weight_concentration_prior=1, random_state=0)
    return len(set(mixture.fit_predict(read(path, "f8"))))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peer = {"kmeans": kmeans, "fuzzy_kmeans": fuzzy_kmeans, "dirichlet": dirichlet}[sys.argv[1]]
    started = time.perf_counter()
    answer = peer(sys.argv[2])
    print(f"{time.perf_counter() - started},{answer}")
