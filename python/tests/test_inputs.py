"""Every form of input gives the answer of SciPy's kd-tree."""

import re

import duckdb
import geopandas as gpd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from scipy.spatial import KDTree

import pknn


def table(xy):
    return pa.table({"x": xy[:, 0], "y": xy[:, 1]})


def written(xy, folder):
    pq.write_table(table(xy), path := folder / "l'été.parquet")
    return path


FORMS = {
    "array": lambda xy, _: xy,
    "by column": lambda xy, _: np.asfortranarray(xy),
    "strided": lambda xy, _: np.repeat(xy, 2, axis=0)[::2],
    "big-endian": lambda xy, _: xy.astype(">f8"),
    "csr": lambda xy, _: sparse.csr_array(xy),
    "coo, in halves": lambda xy, _: sparse.coo_matrix(
        (np.tile(xy.ravel() / 2, 2), np.tile(np.indices(xy.shape).reshape(2, -1), 2))
    ),
    "pandas": lambda xy, _: pd.DataFrame(xy),
    "pandas, named index": lambda xy, _: pd.DataFrame(
        xy, index=pd.Index(xy[:, 0] * 9, name="when")
    ),
    "pandas, arrays": lambda xy, _: pd.DataFrame({"v": list(xy), "name": "a"}),
    "geopandas": lambda xy, _: gpd.GeoDataFrame(geometry=gpd.points_from_xy(*xy.T), crs=32633),
    "polars": lambda xy, _: pl.DataFrame(xy),
    "polars, lazy": lambda xy, _: pl.DataFrame(xy).lazy(),
    "dict": lambda xy, _: {"x": xy[:, 0], "y": xy[:, 1]},
    "arrow": lambda xy, _: table(xy),
    "arrow, sliced": lambda xy, _: table(np.vstack([xy[:3], xy]))[3:],
    "reader": lambda xy, _: table(xy).to_reader(100),
    "duckdb": lambda xy, _: duckdb.from_arrow(table(xy)),
    "dataset": lambda xy, folder: ds.dataset(written(xy, folder)),
    "path": written,
    "result": lambda xy, _: pknn.lof(xy),
}


@pytest.mark.parametrize("form", FORMS)
def test_form(form, xy, tmp_path):
    xy = xy[:1500]
    distances, indices = pknn.knn(FORMS[form](xy, tmp_path), 3).to_numpy()
    expected = KDTree(xy).query(xy, 4)
    np.testing.assert_array_equal(indices, expected[1][:, 1:])
    np.testing.assert_allclose(distances, expected[0][:, 1:], rtol=1e-12)


def test_arrays_of_other_types():
    bits = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 1]])
    for kind in ["f2", "f4", "i1", "u8"]:
        assert pknn.knn(bits.astype(kind), 1, metric="manhattan").to_numpy()[0].tolist() == [
            [1],
            [1],
            [2],
        ]
    assert pknn.knn(bits > 0, 1, metric="hamming").to_numpy()[1].tolist() == [[1], [0], [0]]
    with pytest.warns(pknn.PknnWarning, match="unusable"):
        masked = pknn.knn(np.ma.masked_array(bits, [[0, 0, 0], [0, 1, 0], [0, 0, 0]]), 1).to_numpy()
    assert masked[1].tolist() == [[2], [-1], [0]]


def test_degrees_give_metres_and_geometries_come_back():
    places = gpd.GeoDataFrame(
        {"name": ["a", "b"]},
        geometry=gpd.points_from_xy([179.5, -179.5], [0, 0]),
        crs=4326,
        index=[7, 5],
    )
    assert pknn.knn(places, 1).to_numpy()[0].round().tolist() == [[111195], [111195]]
    scored, pairs = (
        pknn.lof(places, 1).to_geopandas(),
        pknn.knn(places, 1, keep="geometry").to_geopandas(),
    )
    assert scored.index.tolist() == [7, 5] and scored.crs == places.crs == pairs.crs
    assert pairs["neighbor_geometry"].x.tolist() == [-179.5, 179.5]


def test_an_index_called_id_gives_the_ids():
    rows = pd.DataFrame({"x": [0.0, 1.0, 5.0]}, index=pd.Index(["c", "b", "a"], name="id"))
    assert pknn.knn(rows, 1).to_pandas()["neighbor_id"].tolist() == ["b", "c", "b"]
    assert pknn.knn(rows, 1, id=None).to_pandas()["neighbor_id"].tolist() == [1, 0, 1]
    assert pknn.dedup(rows, 1).to_pandas()["duplicate_of"].dropna().to_dict() == {"c": "b"}


def test_arrow_data_is_not_copied(xy):
    rows = table(xy[:100].copy())
    same = pknn.sql("SELECT x FROM (SELECT * FROM t)", t=rows).to_arrow()
    assert same["x"].chunk(0).buffers()[1].address == rows["x"].chunk(0).buffers()[1].address
    vectors = pknn.sql("SELECT * FROM (SELECT * FROM t)", t=xy[:100]).to_arrow()["vector"]
    assert vectors.chunk(0).values.buffers()[1].address == xy.ctypes.data


def test_a_stream_is_lazy_and_is_never_silently_empty(xy):
    read = []
    reader = pa.RecordBatchReader.from_batches(
        table(xy).schema, (read.append(1) or it for it in table(xy).to_batches(5000))
    )
    result = pknn.knn(reader, 1)
    assert result._repr_html_() is None and "neighbor_id" in result.schema.names and not read
    assert result.to_arrow().num_rows == len(xy)
    for again in [result, pknn.lof(reader)]:
        with pytest.raises(pknn.Error, match="only once"):
            again.to_arrow()


def test_two_relations_of_one_connection_are_read_each_time():
    rows = [
        duckdb.sql(f"SELECT range AS id, range + {shift}::DOUBLE AS x FROM range(9000)")
        for shift in (0, 0.25)
    ]
    result = pknn.knn_join(*rows, 1)
    assert [result.to_polars()["distance"].sum() for _ in range(2)] == [2250, 2250]


def test_a_stream_larger_than_the_limit_spills():
    def batches():
        for first in range(0, 600_000, 10_000):
            yield pa.record_batch({"x": np.arange(first, first + 10_000) * 1.0})

    reader = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.float64()}), batches())
    plan = pknn.Context(threads=1, memory_limit="4M").knn(reader, 1).explain(analyze=True)
    assert re.search(r"PknnExec.* bytes_spilled=[1-9].* rows=600.0 K", plan)


def failing():
    yield pa.record_batch({"x": [1.0]})
    raise OSError("the disk is gone")


BAD_OFFSETS = pa.Array.from_buffers(
    pa.string(), 2, [None, pa.py_buffer(np.array([0, 9, 2], "i4")), pa.py_buffer(b"ab")]
)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.zeros(3), "must be 2-d"),
        (np.zeros((3, 0)), "must be 2-d"),
        (np.zeros((2, 2), complex), "real numbers"),
        (np.array([["a"]]), "real numbers"),
        (7, "cannot be a int"),
        (None, "'input' is missing"),
        ("missing.parquet", "missing.parquet"),
        (pd.DataFrame({"x": [1, "a"]}), "column x"),
        (pd.DataFrame({"name": ["a"]}), "features"),
        (pd.DataFrame(), "cannot choose features"),
        (pd.DataFrame({"v": [[1.0], [1.0, 2.0]]}), "'v'"),
        (pa.table([[1.0], [2.0]], names=["x", "x"]), "x"),
        (pa.table({"x": [1.0, 2.0], "s": BAD_OFFSETS}), "ffset"),
        (
            pa.RecordBatchReader.from_batches(pa.schema({"x": pa.float64()}), failing()),
            "the disk is gone",
        ),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_bad_input_is_named(rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pknn.knn(rows, 1).to_arrow()


def test_no_rows_give_no_rows():
    assert pknn.knn(np.zeros((0, 2)), 3).to_numpy()[0].shape == (0, 3)
    empty = pd.DataFrame({"x": pd.Series([], dtype=float)})
    assert pknn.lof(empty).to_pandas().columns.tolist() == ["x", "k_distance", "lrd", "lof"]
