"""Rows in shapes that real data has, and that Gaussian clusters lack."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

SIDE = 28


def curves(rng: Generator, rows: int) -> NDArray[np.float64]:
    """Tracks of a thousand uneven steps each, which wander and cross."""
    shape = (rows // 1000, 1000)
    headings = rng.uniform(0, 7, (shape[0], 1)) + rng.normal(0, 0.05, shape).cumsum(axis=1)
    steps = rng.exponential(0.05, shape) * np.stack([np.cos(headings), np.sin(headings)])
    tracks = rng.uniform(0, 1000, (2, shape[0], 1)) + steps.cumsum(axis=2)
    return tracks.reshape(2, -1).T


def grid(rng: Generator, side: int) -> NDArray[np.float64]:
    return rng.permutation(np.indices((side, side), dtype="f8").reshape(2, -1).T)


def duplicates(rng: Generator, rows: int) -> NDArray[np.float64]:
    """A twentieth as many locations, of which the commonest has hundreds of rows."""
    return rng.uniform(0, 1000, (rows // 20, 2))[(rng.random(rows) ** 1.5 * rows // 20).astype(int)]


def images(rng: Generator, rows: int) -> NDArray[np.uint8]:
    """Ten figures of three pen strokes, each time drawn a little otherwise."""
    figures = rng.uniform(5, SIDE - 5, (10, 3, 3, 2))[rng.integers(10, size=rows)]
    controls = figures + rng.normal(0, 2, figures.shape) + rng.normal(0, 1, (rows, 1, 1, 2))
    t = np.linspace(0, 1, 12)
    weights = np.stack([(1 - t) ** 2, 2 * t * (1 - t), t**2])
    dots = np.einsum("ct,rsca->arst", weights, controls).reshape(2, rows, -1, 1)
    across, down = np.exp(-((dots - np.arange(SIDE)) ** 2) / 1.5)
    ink = np.einsum("rdx,rdy->rxy", across, down).reshape(rows, -1)
    return np.asarray(np.minimum(200 * ink, 255), dtype=np.uint8)
