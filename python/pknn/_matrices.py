"""A join as two matrices. Its pairs come in any order, as query, rank, distance and index."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ._inputs import flat
from ._native import Error


def values(column: pa.Array) -> np.ndarray:
    return np.from_dlpack(column)


def fill(shape: tuple[int, int], pairs: Iterable[pa.RecordBatch]) -> tuple[np.ndarray, np.ndarray]:
    distances, indices = np.full(shape, np.inf), np.full(shape, -1)
    for batch in pairs:
        if not pa.types.is_integer(kind := batch.schema.types[3]):
            raise Error(f"to_numpy needs a base that is in memory or has integer ids, not {kind}.")
        batch = batch.drop_null() if batch.column(1).null_count else batch
        queries, ranks, found, neighbors = map(values, batch.columns)
        places = queries * shape[1] + (ranks - 1)
        distances.reshape(-1)[places], indices.reshape(-1)[places] = found, neighbors
    return distances, indices


def of_pairs(pairs: pa.Table, queries: int | None, k: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Without the number of `queries`, their column holds ids."""
    if queries is None:
        places = values(pc.rank(pairs.column(0), tiebreaker="dense")).astype("i8") - 1
        queries, pairs = int(places.max(initial=-1)) + 1, pairs.set_column(0, "query", flat(places))
        if pc.sum(pc.equal(pairs.column(1).fill_null(1), 1), min_count=0).as_py() > queries:
            raise Error(
                "to_numpy cannot tell queries with one id apart. Pass id=None to number them."
            )
    return fill((queries, k or pc.max(pairs.column(1)).as_py() or 0), pairs.to_batches())
