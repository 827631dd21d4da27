"""A lazy result, and the forms that it can take."""

import html
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from . import _native
from ._inputs import Table
from ._native import POSITION, Error
from ._watch import Watch

SHOWN_ROWS = 10
SHOWN_LETTERS = 60


@dataclass(frozen=True)
class Order:
    """How a result follows a table in memory."""

    # The column of positions, and in a join that of ranks.
    keys: list[str]
    origin: Table
    # Whether it has all that table's rows and columns.
    is_whole: bool = False


@dataclass(frozen=True)
class Join:
    # The length of the longest list, if that is known.
    k: int | None
    # The column that gives a neighbour's index.
    index: str
    # The same join, with a row for every query.
    padded: Callable[[], _native.Frame]


@dataclass(frozen=True, repr=False)
class Picture:
    """A PNG image, which a notebook shows."""

    png: bytes

    def _repr_png_(self) -> bytes:
        return self.png


def as_table(batches: _native.Batches) -> pa.Table:
    table = pa.RecordBatchReader.from_stream(batches).read_all()
    for at, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type) and not pa.types.is_nested(field.type.value_type):
            chunks = [without_repeats(chunk) for chunk in table[at].chunks]
            table = table.set_column(at, field, pa.chunked_array(chunks, field.type))
    return table


def without_repeats(column: pa.DictionaryArray) -> pa.DictionaryArray:
    """A sort or a join may chain its batches' dictionaries, and pandas refuses the repeats."""
    codes = column.dictionary.dictionary_encode()
    if len(codes.dictionary) == len(codes):
        return column
    keys = codes.indices.take(column.indices).cast(column.type.index_type)
    return pa.DictionaryArray.from_arrays(keys, codes.dictionary, ordered=column.type.ordered)


def hidden(columns: list[str]) -> list[str]:
    return [name for name in columns if POSITION in name]


def as_pandas(table: pa.Table) -> Any:
    """Whole numbers and booleans beside NULLs keep their values, which floats might round."""
    import pandas as pd

    frame = table.to_pandas(split_blocks=False)
    for at, column in enumerate(table.columns):
        if column.null_count and (pa.types.is_integer(column.type) or column.type == pa.bool_()):
            name = (
                str(column.type)
                .replace("uint", "UInt")
                .replace("int", "Int")
                .replace("bool", "boolean")
            )
            frame.isetitem(at, pd.api.types.pandas_dtype(name).__from_arrow__(column))
    return frame


class Result:
    """Rows that are computed each time that they are asked for.

    For an input in memory, a per-row result has its order, and a join that of query and rank.
    """

    __module__ = "pknn"

    def __init__(
        self,
        session: _native.Session,
        watch: Callable[[], Watch],
        rows: _native.Frame,
        order: Order | None,
        join: Join | None = None,
        can_rerun: bool = True,
    ) -> None:
        self._session, self._watch, self._rows = session, watch, rows
        self._order, self._join, self._can_rerun = order, join, can_rerun

    @property
    def schema(self) -> pa.Schema:
        with self._watch() as tick:
            return as_table(self._unordered().empty(tick)).schema

    def to_arrow(self) -> pa.Table:
        """All the rows, as a `pyarrow.Table`."""
        table = self._collect(self._rows)
        return table.drop_columns(hidden(table.column_names))

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame`. A per-row result of one keeps its index and its columns' types."""
        order = self._order
        if not order or order.origin.pandas is None or len(order.keys) > 1:
            return as_pandas(self.to_arrow())
        origin = order.origin
        if order.is_whole:
            whole = origin.pandas.copy(deep=False)
            for name, column in as_pandas(self._added()).items():
                whole[name] = column.array
            return whole
        table = self._collect(self._rows)
        frame = as_pandas(table.drop_columns(hidden(table.column_names)))

        frame.index = origin.pandas.index.take(table[order.keys[0]].to_numpy())
        return frame

    def to_polars(self) -> Any:
        """A `polars.DataFrame`."""
        import polars as pl

        return pl.from_arrow(self.to_arrow(), rechunk=False)

    def to_geopandas(self) -> Any:
        """A `geopandas.GeoDataFrame`. The result must have a geometry column."""
        import geopandas as gpd

        if (
            self._order
            and self._order.is_whole
            and isinstance(self._order.origin.pandas, gpd.GeoDataFrame)
        ):
            return self.to_pandas()
        return gpd.GeoDataFrame.from_arrow(self.to_arrow())

    def to_numpy(self) -> tuple[Any, Any]:
        """A join as (distances, indices), with a row for each query and a column for each rank.

        An index is a position in a base that is in memory, and else an id. Queries that are not in
        memory come in the order of their ids. A missing neighbour is at infinity, with index -1.
        """
        from . import _matrices

        join, order = self._join, self._order
        if not join:
            raise TypeError("to_numpy is for the joins, such as knn. Use to_arrow or to_pandas.")
        rows = self._rows if order else join.padded()
        columns = [order.keys[0] if order else "id", "rank", "distance", join.index]
        rows = rows.without([name for name in rows.columns if name not in columns])
        if order and join.k:
            shape = order.origin.arrow.num_rows, join.k
            return _matrices.fill(shape, (it.select(columns) for it in self._reader(rows)))
        with self._watch() as tick:
            pairs = as_table(rows.collect([], tick)).select(columns)
        return _matrices.of_pairs(pairs, order.origin.arrow.num_rows if order else None, join.k)

    def to_parquet(self, path: str | os.PathLike[str]) -> None:
        """Streams the rows to a file or folder as `COPY` does, all or nothing."""
        script = "COPY result TO $path STORED AS PARQUET"
        with self._watch() as tick:
            self._session.sql(
                script, {"path": os.fsdecode(path)}, {"result": self._ordered()}, tick
            )

    def head(self, rows: int = SHOWN_ROWS) -> pa.Table:
        """The first rows. A function still reads all its input."""
        with self._watch() as tick:
            return as_table(self._ordered().limit(rows).collect([], tick))

    def plot(self, path: str | os.PathLike[str] | None = None) -> Picture | None:
        """Draws the rows as `--plot` does, in a .png or .svg file, or else for a notebook."""
        if path is None:
            with tempfile.TemporaryDirectory() as folder:
                self.plot(drawn := Path(folder) / "plot.png")
                return Picture(drawn.read_bytes())
        if Path(path).suffix.lower() not in (".png", ".svg"):
            raise Error(f"cannot write {os.fsdecode(path)}: the name must end in .png or .svg")
        with self._watch() as tick:
            self._unordered().plot(path, tick)
        return None

    def explain(self, analyze: bool = False) -> str:
        """The plan. With `analyze`, it is run, and has each step's time and counters."""
        with self._watch() as tick:
            plans = as_table(self._unordered().explain(analyze).collect([], tick))
        return str(plans["plan"][-1])

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._reader(self._ordered()).__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"<pknn.Result of {', '.join(self._unordered().columns)}>"

    def _repr_html_(self) -> str | None:
        # A look would use up a stream.
        if not self._can_rerun:
            return None

        def row(tag: str, values: Any) -> str:
            texts = (
                it if len(it) <= SHOWN_LETTERS else f"{it[:SHOWN_LETTERS]}…"
                for it in map(str, values)
            )
            return f"<tr>{''.join(f'<{tag}>{html.escape(it)}</{tag}>' for it in texts)}</tr>"

        head = self.head(SHOWN_ROWS + 1)
        rows = [row("td", it) for it in zip(*(it.to_pylist() for it in head.columns), strict=True)]
        rows[SHOWN_ROWS:] = [row("td", "…" * head.num_columns)] * (len(rows) > SHOWN_ROWS)
        return f"<table>{row('th', head.column_names)}{''.join(rows)}</table>"

    def _unordered(self) -> _native.Frame:
        return self._rows.without(hidden(self._rows.columns))

    def _ordered(self) -> _native.Frame:
        """Sorted by DataFusion, which can spill."""
        rows = self._rows.sorted_by(self._order.keys) if self._order else self._rows
        return rows.without(hidden(rows.columns))

    def _as_input(self, has_positions: bool) -> tuple[_native.Frame, Order | None]:
        if has_positions and self._order and len(self._order.keys) == 1:
            return self._rows.with_positions(self._order.keys[0]), self._order
        return self._unordered(), None

    def _added(self) -> pa.Table:
        """The columns that a per-row result adds to a table in memory."""
        own = self._order.origin.arrow.column_names if self._order else []
        return self._collect(self._rows.without(own)).drop_columns(POSITION)

    def _collect(self, rows: _native.Frame) -> pa.Table:
        with self._watch() as tick:
            return as_table(rows.collect(self._order.keys if self._order else [], tick))

    def _reader(self, rows: _native.Frame) -> pa.RecordBatchReader:
        """It reads through Python, which gives up the GIL even if the consumer holds it."""
        with self._watch() as tick:
            empty = rows.empty(tick)

        def batches() -> Iterator[pa.RecordBatch]:
            run = rows.start(empty)
            with self._watch() as tick:
                while arrived := run.next(tick):
                    yield from pa.RecordBatchReader.from_stream(arrived)

        return pa.RecordBatchReader.from_batches(as_table(empty).schema, batches())
