"""Counts the rows that the PBJ bound of Lu, Shen, Chen and Ooi would copy, with random pivots."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

ROWS_AT_ONCE = 20_000


def replication(points: NDArray[np.float64], pivot_count: int, k: int) -> float:
    """The rows that all the cells handle, for each input row."""
    pivots = points[np.random.default_rng(0).choice(len(points), pivot_count, replace=False)]
    chunks = np.array_split(points, -(-len(points) // ROWS_AT_ONCE))
    home = np.concatenate([cdist(chunk, pivots).argmin(axis=1) for chunk in chunks])
    spans = np.linalg.norm(points - pivots[home], axis=1)
    cells = [np.sort(spans[home == cell]) for cell in range(pivot_count)]
    between = cdist(pivots, pivots)

    handled = 0
    for cell, own in enumerate(cells):
        # By the triangle inequality, each row of the cell has k others within this distance.
        upper = np.concatenate([between[cell, at] + rows[: k + 1] for at, rows in enumerate(cells)])
        k_distance = own[-1] + np.partition(upper, k)[k]
        for at, rows in enumerate(cells):
            nearest_needed = between[cell, at] - own[-1] - k_distance
            handled += len(rows) - int(np.searchsorted(rows, nearest_needed))
    return handled / len(points)
