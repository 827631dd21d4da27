"""What users have, as Arrow tables and streams. It imports no optional library first."""

import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa

from ._native import Error

# A path, an array, a DataFrame, a result, or anything with `__arrow_c_stream__`.
Input: TypeAlias = Any

# The mark that keeps a column from being inferred as a feature.
NO_FEATURE = {"pknn.added": "true"}
# Of the readers that have been given, by id.
STREAMS: dict[int, "Stream"] = {}


def is_a(value: object, module: str, *names: str) -> bool:
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, it) for it in names))


@dataclass(frozen=True)
class Table:
    """Rows in memory."""

    arrow: pa.Table
    # Their first form, if that was a DataFrame of pandas.
    pandas: Any = None


class Stream:
    """Rows that are read as a query runs."""

    def __init__(self, reader: pa.RecordBatchReader, reopen: Callable[[], Any] | None) -> None:
        self.schema, self.reopen = reader.schema, reopen
        # An open query could hold up its connection.
        self.unread = [] if reopen else [reader]

    def open(self) -> Any:
        if self.reopen:
            return pa.RecordBatchReader.from_stream(self.reopen())
        try:
            return self.unread.pop()
        except IndexError:
            raise Error(
                "a stream can be read only once. "
                "Keep its result with to_arrow(), or pass a table or a path."
            ) from None


def flat(values: Any) -> pa.Array:
    """Shares the memory of a contiguous array of numbers."""
    import numpy as np

    if values.dtype.kind == "b":
        return flat(values.view("u1")).cast(pa.bool_())
    values = np.require(values, values.dtype.newbyteorder("="), ["C", "A"]).reshape(-1)
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)]
    )


def check_numbers(array: Any) -> None:
    if array.ndim != 2 or not array.shape[1]:
        raise Error(
            f"an array must be 2-d, with a vector in each row, but its shape is {array.shape}. "
            "Use reshape(len(array), -1)."
        )
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise TypeError(
            f"an array must hold real numbers, not {array.dtype}. Use astype('float64')."
        )


def dense_vectors(rows: Any) -> pa.Array:
    import numpy as np

    array = np.asarray(rows)
    check_numbers(array)
    is_masked = is_a(rows, "numpy.ma", "MaskedArray")
    mask = flat(np.ma.getmaskarray(rows).any(axis=1)) if is_masked else None
    return pa.FixedSizeListArray.from_arrays(flat(array), array.shape[1], mask=mask)


def sparse_vectors(matrix: Any) -> pa.Array:
    import numpy as np

    check_numbers(matrix)
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    values = matrix.data.view("u1") if matrix.dtype.kind == "b" else matrix.data
    offsets = flat(matrix.indptr.astype("i8", copy=False))
    lists = [pa.LargeListArray.from_arrays(offsets, flat(it)) for it in (matrix.indices, values)]
    sizes = flat(np.full(matrix.shape[0], matrix.shape[1]))
    return pa.StructArray.from_arrays([sizes, *lists], ["size", "indices", "values"])


def from_pandas(frame: Any) -> Table:
    if is_a(frame, "geopandas", "GeoDataFrame") and any(frame.dtypes == "geometry"):
        table = pa.table(frame.to_arrow(index=False))
    else:
        table = pa.Table.from_pandas(frame, preserve_index=False)
    for level, name in enumerate(frame.index.names):
        if name is not None and str(name) not in table.column_names:
            values = pa.array(frame.index.get_level_values(level))
            table = table.append_column(
                pa.field(str(name), values.type, metadata=NO_FEATURE), values
            )
    return Table(table.replace_schema_metadata(), frame.copy(deep=False))


def in_memory(rows: Any, vector: str) -> Table | None:
    """An array's one column is called `vector`."""
    if isinstance(rows, pa.Table | pa.RecordBatch | dict) or is_a(rows, "polars", "DataFrame"):
        return Table(pa.table(rows))
    if is_a(rows, "pandas", "DataFrame"):
        return from_pandas(rows)
    if is_a(rows, "pandas", "Series") or is_a(rows, "polars", "Series"):
        return in_memory(rows.to_frame(vector if rows.name in (None, "") else rows.name), vector)
    if isinstance(rows, pa.Array | pa.ChunkedArray):
        return Table(pa.Table.from_arrays([rows], [vector]))
    if is_a(rows, "scipy.sparse", "sparray", "spmatrix"):
        return Table(pa.Table.from_arrays([sparse_vectors(rows)], [vector]))
    if hasattr(type(rows), "__array__") and not hasattr(type(rows), "__arrow_c_stream__"):
        return Table(pa.Table.from_arrays([dense_vectors(rows)], [vector]))
    return None


def reopener(rows: Any) -> Callable[[], Any] | None:
    """For what is known to give all its rows each time. Another stream might silently give none."""
    if is_a(rows, "duckdb", "DuckDBPyRelation"):
        return lambda: rows
    if is_a(rows, "polars", "LazyFrame"):
        return lambda: rows.collect_batches()
    if is_a(rows, "pyarrow.dataset", "Dataset"):
        return lambda: rows.scanner().to_reader()
    return None


def streamed(rows: Any, name: str) -> Stream:
    if reopen := reopener(rows):
        with pa.RecordBatchReader.from_stream(reopen()) as reader:
            return Stream(reader, reopen)
    if id(rows) in STREAMS:
        return STREAMS[id(rows)]
    source = rows.to_reader() if is_a(rows, "pyarrow.dataset", "Scanner") else rows
    if not hasattr(source, "__arrow_c_stream__"):
        raise TypeError(
            f"{name} cannot be a {type(rows).__name__}. "
            "It must be a path, a 2-d array, a DataFrame, a result or an Arrow stream."
        )
    stream = Stream(pa.RecordBatchReader.from_stream(source), None)
    if isinstance(rows, pa.RecordBatchReader):
        STREAMS[id(rows)] = stream
        weakref.finalize(rows, STREAMS.pop, id(rows))
    return stream
