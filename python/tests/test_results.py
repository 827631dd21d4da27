"""A result has its input's order in every form."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.spatial import KDTree
from sklearn.neighbors import LocalOutlierFactor

import pknn

CONTEXT = pknn.Context(threads=3)


def test_a_per_row_result_can_be_assigned_by_position(frame, xy):
    frame["kind"] = pd.Categorical(["a", "b"] * (len(frame) // 2), ["b", "a", "unused"])
    frame["visits"] = pd.array([None, 2**60 + 1] * (len(frame) // 2), "Int64")
    scored = CONTEXT.lof(frame, 20, features=["x", "y"]).to_pandas()
    pd.testing.assert_frame_equal(scored[frame.columns], frame)
    np.testing.assert_allclose(
        scored["lof"], -LocalOutlierFactor().fit(xy).negative_outlier_factor_, rtol=1e-6
    )
    assert "lof" not in frame


def test_every_form_has_the_same_rows_in_the_same_order(frame, tmp_path):
    per_row = CONTEXT.kmeans(CONTEXT.dbscan(frame, 0.02, prefix="d_"), 3, tol=0.1)
    for result, repeats in [(per_row, 1), (CONTEXT.knn(frame, 2, keep="x"), 2)]:
        rows = result.to_arrow()
        assert rows["id"].to_pylist() == frame["id"].repeat(repeats).tolist()
        assert rows.schema.names == result.schema.names == result.to_pandas().columns.tolist()
        result.to_parquet(tmp_path / "rows.parquet")
        for other in [
            pa.table(result),
            pq.read_table(tmp_path / "rows.parquet"),
            result.to_polars().to_arrow(),
            pl.DataFrame(result).to_arrow(),
        ]:
            assert other.to_pydict() == rows.to_pydict()
        assert result.head(3).to_pydict() == rows[:3].to_pydict()
        assert duckdb.from_arrow(result).fetchall() == [
            tuple(it.values()) for it in rows.to_pylist()
        ]
    assert rows["rank"].to_pylist() == [1, 2] * len(frame)
    assert rows.schema.names == ["id", "neighbor_id", "rank", "distance", "x", "neighbor_x"]


def test_lists_that_span_batches_keep_their_ranks(frame):
    pairs = CONTEXT.knn_join(frame[:2], frame, len(frame)).to_arrow()
    assert pairs["rank"].to_pylist() == [*range(1, len(frame) + 1)] * 2


def test_indices_are_positions_in_memory_and_ids_in_a_file(frame, xy, tmp_path):
    frame.to_parquet(path := tmp_path / "base.parquet", index=False)
    expected = KDTree(xy).query(xy[:50], 2)[1]
    for queries in [frame[:50], frame[:50][["x", "y"]]]:
        np.testing.assert_array_equal(CONTEXT.knn_join(queries, frame, 2).to_numpy()[1], expected)
        np.testing.assert_array_equal(
            CONTEXT.knn_join(queries, path, 2).to_numpy()[1], frame["id"].to_numpy()[expected]
        )
    np.testing.assert_array_equal(
        CONTEXT.knn_join(path, frame, 1).to_numpy()[1][:, 0], frame["id"].to_numpy().argsort()
    )


def test_short_lists_are_padded(tmp_path):
    rows = np.array([[0.0], [9.0], [1.0], [2.0]])
    np.save(path := tmp_path / "rows.npy", rows)
    for given in [rows, path]:
        for k in [2, None]:
            distances, indices = pknn.knn(given, k, max_distance=1).to_numpy()
            assert indices.tolist() == [[2, -1], [-1, -1], [0, 3], [2, -1]]
            assert np.isinf(distances).tolist() == (indices < 0).tolist()


def test_large_ids_beside_nulls_stay_whole():
    rows = pd.DataFrame({"id": [2**60 + 1, 2**60 + 3], "x": [0.0, 0.0]})
    assert pknn.dedup(rows, 0).to_pandas()["duplicate_of"].tolist() == [pd.NA, 2**60 + 1]


def test_models_go_back_in(xy):
    model = pknn.kmeans_fit(xy[:500], init=xy[:3])
    labels = pknn.kmeans(xy[:500], init=xy[:3]).to_arrow()["cluster_id"]
    for given in [model, model.to_arrow(), model.to_pandas(), model.to_polars()]:
        assert pknn.kmeans(xy[:500], model=given).to_arrow()["cluster_id"].equals(labels)


def test_pictures_plans_and_notebooks(xy, tmp_path):
    result = pknn.dbscan(xy[:300], 0.2)
    assert result.plot()._repr_png_().startswith(b"\x89PNG")
    result.plot(tmp_path / "a.svg")
    assert "cluster_id" in (tmp_path / "a.svg").read_text()
    assert "DbscanExec" in result.explain() and "distances_computed" in result.explain(analyze=True)
    assert result._repr_html_().count("<tr>") == 12
    shown = pknn.lof({"x": [1.0, 2.0], "<i>": ["<script>", "b"]})._repr_html_()
    assert "&lt;script&gt;" in shown and "<i>" not in shown
    with pytest.raises(pknn.Error, match=".png or .svg"):
        result.plot(tmp_path / "a.jpg")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "out.parquet").write_text("old")
    with pytest.raises(pknn.Error, match="1e"):
        pknn.knn(np.array([[0.0], [1e200]]), 1).to_parquet(path)
    assert path.read_text() == "old" and len(list(tmp_path.iterdir())) == 1


def test_predictions_come_in_the_order_of_the_queries():
    known = pd.DataFrame({"x": [0.0, 1.0, 5.0], "kind": ["a", "a", "b"]}, index=[9, 8, 7])
    assert pknn.knn_classify(known, 1, target="kind").to_pandas()[
        "prediction"
    ].to_dict() == dict.fromkeys([9, 8, 7], "a")
    found = pknn.knn_classify(pd.DataFrame({"x": [6.0, 0.0]}), known, 1, target="kind").to_pandas()
    assert found["prediction"].tolist() == ["b", "a"]
