"""Scripts, their values and their tables."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pknn


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -(2**63),
        2**64 - 1,
        -1e-7,
        float("inf"),
        "'; DROP TABLE t; -- $v \\",
        b"\x00'",
        Decimal("-1.50"),
        datetime.date(2026, 2, 1),
        datetime.datetime(2026, 2, 1, 3, 4, 5, 6),
        datetime.datetime(2026, 2, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=2))),
        datetime.time(3, 4),
        datetime.timedelta(minutes=-10),
        [[1.5, None], [-2.0]],
    ],
    ids=repr,
)
def test_a_value_comes_back_as_it_was(value):
    assert pknn.sql("SELECT $v AS v, '$v' AS text", v=value).to_arrow().to_pylist() == [
        {"v": value, "text": "$v"}
    ]


def test_numpy_values():
    found = pknn.sql(
        "SELECT distance($a, $b) - $c, $d",
        a=np.array([0, 3], "f4"),
        b=(4, 0),
        c=np.int8(-1),
        d=np.datetime64("2026-02-01"),
    )
    assert found.to_pandas().iloc[0].tolist() == [6, pd.Timestamp("2026-02-01")]


def test_a_plain_query_has_its_tables_order_and_index(frame):
    ctx = pknn.Context(threads=3)
    expected = ctx.dbscan(frame, 0.02).to_pandas()
    pd.testing.assert_frame_equal(
        ctx.sql("SELECT * FROM dbscan(T, $eps)", T=frame, eps=0.02).to_pandas(), expected
    )
    cores = ctx.sql("SELECT d.x FROM lof(dbscan(t, 0.02), 3) d WHERE is_core", t=frame)
    pd.testing.assert_frame_equal(
        cores.to_pandas(), expected.loc[expected["is_core"].to_numpy(), ["x"]]
    )
    pd.testing.assert_frame_equal(ctx.sql("SELECT t.* FROM t", t=frame).to_pandas(), frame)
    assert ctx.lof(cores, 3).to_pandas().index.equals(cores.to_pandas().index)
    for keep in ["", ", keep => 'x'", ", keep => ['x']"]:
        pairs = ctx.sql(f"SELECT neighbor_id FROM pknn_join(t, t, 2{keep})", t=frame).to_arrow()
        assert (
            pairs.column_names == ["neighbor_id"]
            and pairs[0].to_pylist()[::2] == frame["id"].tolist()
        )


def test_a_condition_takes_values_that_stay_values():
    rows = pd.DataFrame({"x": [0.0, 1.0, 3.0], "name": ["a", "') OR (true", "c"]})
    found = pknn.knn(
        rows, 1, condition="neighbor_name <> $name AND distance >= $k", name=rows["name"][1]
    )
    assert found.to_numpy()[1].tolist() == [[2], [0], [0]]
    for condition, message in [
        ("distance > $d", r"\$d has no value"),
        ("true) OR (true", "one expression"),
    ]:
        with pytest.raises(pknn.Error, match=message):
            pknn.knn(rows, 1, condition=condition)
    with pytest.raises(TypeError, match="'least'"):
        pknn.knn(rows, 1, condition="distance > 0", least=1)


def test_plain_joins_of_frames_are_rewritten(xy):
    script = (
        "SELECT count(*) FROM a JOIN b EXACT NEAREST $k BY DISTANCE distance(a.vector, b.vector)"
    )
    result = pknn.sql(script, a=xy[:100], b=xy, k=3)
    assert "PknnJoinExec" in result.explain() and result.to_arrow()[0].to_pylist() == [300]


def test_positions_change_no_other_query():
    rows = {"x": [2.0, 1.0, 1.0]}
    for query, expected in [
        ("SELECT count(*) FROM t", [3]),
        ("SELECT count(*) FROM (SELECT DISTINCT * FROM t)", [2]),
        ("SELECT DISTINCT * FROM t WHERE x = 1", [1]),
        ("SELECT x FROM lof((SELECT * FROM t UNION SELECT * FROM t)) WHERE x = 1", [1]),
        ("SELECT * FROM t ORDER BY x", [1, 1, 2]),
        ("SELECT * FROM t WHERE x IN (SELECT * FROM t WHERE x > 1)", [2]),
        ("SELECT * FROM t LIMIT 1 OFFSET 2", [1]),
        ("SELECT CASE WHEN x > 1 THEN 1 ELSE 0.5 END FROM t", [1, 0.5, 0.5]),
    ]:
        assert [it.to_pylist() for it in pknn.sql(query, t=rows).to_arrow().columns] == [expected]


def test_a_limit_takes_the_first_rows_of_the_input():
    rows = {"x": np.random.default_rng(0).random(40_000)}
    ctx = pknn.Context(threads=4)
    for call in ["lof(t, 5)", "pknn(t, 2)"]:
        whole = ctx.sql(f"SELECT * FROM {call}", t=rows).to_arrow()
        part = ctx.sql(f"SELECT * FROM {call} LIMIT 5 OFFSET 3", t=rows).to_arrow()
        assert part == whole.slice(3, 5)


def test_a_window_leaves_a_join_in_the_order_of_its_ranks():
    query = "SELECT rank, row_number() OVER (ORDER BY neighbor_id, id) AS n FROM pknn(t, 2)"
    pairs = pknn.Context(threads=1).sql(query, t={"x": [0.0, 1.0, 3.0, 7.0]}).to_arrow()
    assert pairs["rank"].to_pylist() == [1, 2] * 4


@pytest.mark.parametrize(
    "query",
    [
        "SELECT k FROM t",
        "SELECT k FROM t ORDER BY place",
        "SELECT k FROM pknn(t, 1, features => 'x', keep => 'k')",
        "SELECT k FROM lof(t, 3, features => 'x')",
    ],
)
def test_categories_of_many_batches_reach_pandas(query):
    random = np.random.default_rng(0)
    kinds = pd.Categorical.from_codes(random.integers(3, size=30_000), ["low", "mid", "high"])
    rows = pd.DataFrame({"k": kinds, "x": random.random(30_000), "place": range(30_000)})
    found = pknn.sql(query, t=rows).to_pandas()["k"]
    assert list(found) == list(kinds) and sorted(found.cat.categories) == ["high", "low", "mid"]


def test_a_table_keeps_the_order_of_its_categories():
    kinds = pd.Categorical(["high", "low"] * 10_000, ["low", "mid", "high"])
    found = pknn.sql("SELECT k FROM t", t=pd.DataFrame({"k": kinds})).to_pandas()["k"]
    assert list(found.cat.categories) == ["low", "mid", "high"]


def test_lists_come_back_in_batches_of_their_own_size():
    values = pa.array(np.zeros(20_000 * 256, np.float32))
    rows = pa.table({"v": pa.ListArray.from_arrays(np.arange(20_001) * 256, values)})
    assert pknn.sql("SELECT * FROM t", t=rows).to_arrow()["v"].num_chunks <= 12


def test_statements_run_at_once_and_tables_belong_to_one_script(tmp_path):
    ctx, path = pknn.Context(), tmp_path / "it's.parquet"
    ctx.sql("CREATE TABLE kept AS SELECT * FROM t; INSERT INTO kept VALUES ($x)", t={"x": [1]}, x=2)
    assert ctx.sql("COPY kept TO $path", path=path).to_arrow()["count"].to_pylist() == [2]
    assert sorted(pq.read_table(path)["x"].to_pylist()) == [1, 2]
    assert ctx.sql("SELECT * FROM f, pknn($p, 1)", f=path, p=path).to_arrow().num_rows == 4
    for script, named, message in [
        ("SELECT * FROM t", {}, "not found"),
        ("SELECT * FROM kept", {"kept": {"x": [1]}}, "already has a table"),
        ("SELECT $a", {}, r"\$a has no value"),
        ("SELECT 1", {"a": 1}, r"has no \$a"),
        ("SELEC", {}, "Expected"),
        ("", {}, "no statement"),
        (f"SELECT {'1 + ' * 100_000}1", {}, "deep"),
    ]:
        with pytest.raises(pknn.Error, match=message):
            ctx.sql(script, **named)
