"""Joins of shapes, against GEOS on the plane and against dense samples on the sphere."""

import json

import duckdb
import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

import pknn

RADIUS = 6_371_008.8


def star(rng, center, size, corners):
    turns = (np.arange(corners) + rng.random(corners) * 0.8) * 2 * np.pi / corners
    return center + size * rng.uniform(0.5, 1, (corners, 1)) * np.column_stack(
        [np.cos(turns), np.sin(turns)]
    )


def mixed(seed, rows):
    """Some have whole coordinates, so that they touch and tie."""
    rng = np.random.default_rng(seed)

    def one(kind):
        center, size = rng.uniform(0, 100, 2), rng.choice([1, 4, 25], p=[0.5, 0.45, 0.05])
        match kind:
            case 0:
                return shapely.Point(center.round())
            case 1:
                return shapely.LineString(
                    center + rng.normal(0, size / 5, (rng.choice([2, 9, 200]), 2)).cumsum(0)
                )
            case 2:
                return shapely.Polygon(
                    star(rng, center, size, rng.choice([8, 150])), [star(rng, center, size / 3, 5)]
                )
            case 3:
                return shapely.box(*center.round(), *(center.round() + size))
            case 4:
                return shapely.MultiPoint([one(0) for _ in range(12)])
            case 5:
                return shapely.MultiPolygon([one(2), one(3)])
        return shapely.GeometryCollection([one(1), one(2), shapely.Point()])

    shapes = [one(it % 7) for it in range(rows)]
    return gpd.GeoDataFrame(geometry=[*shapes, shapely.Polygon(), None], crs=32631)


def test_planar_joins_are_those_of_geos():
    queries, base = mixed(0, 140), mixed(1, 140)
    expected = shapely.distance(
        queries.geometry.values.to_numpy()[:140, None], base.geometry.values.to_numpy()[:140]
    )
    with pytest.warns(pknn.PknnWarning, match="unusable"):
        pairs = pknn.knn_join(queries, base, 4, nearest_point=True, pivots=5).to_geopandas()
        touching = pknn.knn_join(queries, base, max_distance=0).to_pandas()
    assert_allclose(
        pairs["distance"].to_numpy().reshape(-1, 4), np.sort(expected)[:, :4], atol=1e-10
    )
    assert_allclose(pairs["distance"], expected[pairs["id"], pairs["neighbor_id"]], atol=1e-10)
    assert_array_equal(touching[["id", "neighbor_id"]], np.argwhere(expected == 0))
    points = pairs.geometry.to_numpy()
    assert pairs.crs == base.crs
    assert_allclose(
        shapely.distance(points, base.geometry.to_numpy()[pairs["neighbor_id"]]), 0, atol=1e-10
    )
    assert_allclose(
        shapely.distance(points, queries.geometry.to_numpy()[pairs["id"]]),
        pairs["distance"],
        atol=1e-10,
    )


def test_centres_and_outlines_are_those_of_geos():
    rows = mixed(2, 70)[:70]
    centres = pknn.sql("SELECT st_centroid(geometry) AS c FROM t", t=rows).to_geopandas()
    assert_allclose(centres.get_coordinates(), rows.centroid.get_coordinates())
    both = pknn.sql(
        "SELECT st_convexhull_agg(geometry) AS hull, st_centroid_agg(geometry) AS c FROM t", t=rows
    ).to_geopandas()
    whole = shapely.GeometryCollection(list(rows.geometry))
    assert (
        both["hull"][0].equals(whole.convex_hull) and both["c"][0].distance(whole.centroid) < 1e-9
    )


def units(places):
    lon, lat = np.radians(places).T
    return np.column_stack([np.cos(lon) * np.cos(lat), np.sin(lon) * np.cos(lat), np.sin(lat)])


def degrees(units):
    return np.degrees([np.arctan2(units[:, 1], units[:, 0]), np.arcsin(units[:, 2])]).T


def samples(path, edges, steps=20_000):
    share = np.linspace(0, 1, steps)[:, None]
    if edges == "planar":
        return units(np.vstack([a + share * (b - a) for a, b in zip(path, path[1:], strict=False)]))
    ends = units(path)
    chords = np.vstack([a + share * (b - a) for a, b in zip(ends, ends[1:], strict=False)])
    return chords / np.linalg.norm(chords, axis=1, keepdims=True)


def table(shapes, edges):
    details = json.dumps({"crs": "OGC:CRS84"} | ({} if edges == "planar" else {"edges": edges}))
    marks = {"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": details}
    return pa.table(
        [shapely.to_wkb(shapes)], pa.schema([pa.field("geometry", pa.binary(), metadata=marks)])
    )


def holds(ring, edges, places):
    if edges == "planar":
        return np.any(
            [
                shapely.contains_xy(shapely.Polygon(ring), places[:, 0] + it, places[:, 1])
                for it in (0, 360)
            ],
            axis=0,
        )
    # In a gnomonic projection, great circles are straight.
    center = units(ring[:-1]).mean(0)
    axes = np.linalg.svd(center[None])[2][1:].T
    flat, points = (it @ axes / (it @ center)[:, None] for it in (units(ring), units(places)))
    return shapely.contains_xy(shapely.Polygon(flat), *points.T) & (units(places) @ center > 0)


RINGS = {
    "planar": [
        [(-123, 49), (-95, 49), (-100, 30), (-123, 49)],
        [(165, -30), (200, -25), (185, 10), (165, -30)],
        [(-180, -90), (180, -90), (180, -65), (20, -55), (-180, -65), (-180, -90)],
        [(-30, -20), (30, -20), (30, 20), (-30, 20), (-30, -20)],
    ],
    "spherical": [
        [(-123, 49), (-95, 49), (-100, 30), (-123, 49)],
        [(165, -30), (-175, 10), (-160, -25), (165, -30)],
        [(0, 60), (120, 65), (-120, 55), (0, 60)],
        [(10, -90), (10, -50), (80, -55), (10, -90)],
        [(-30, -20), (30, -20), (30, 20), (-30, 20), (-30, -20)],
    ],
}


@pytest.mark.parametrize("edges", RINGS)
def test_distances_on_the_globe_are_those_to_dense_samples(edges):
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(600, 3))
    places = degrees(directions / np.linalg.norm(directions, axis=1, keepdims=True))
    places = np.vstack([places, [(0, 90), (180, 1), (-180, -10), (0, 0), (33, -89.9)]])
    rings = [np.array(it, float) for it in RINGS[edges]]
    base = table([shapely.Polygon(it) for it in rings], edges)
    pairs = pknn.knn_join(table(shapely.points(places), edges), base, len(rings)).to_pandas()
    lines = np.stack([places[:25], places[:25] * 0.9], axis=1)
    crossings = pknn.knn_join(
        table(shapely.linestrings(lines), edges), base, len(rings)
    ).to_pandas()
    for number, ring in enumerate(rings):
        tree = KDTree(samples(ring, edges))
        metres = 2 * RADIUS * np.arcsin(tree.query(units(places))[0] / 2)
        expected = np.where(holds(ring, edges, places), 0, metres)
        found = pairs[pairs["neighbor_id"] == number]["distance"].to_numpy()
        assert_array_equal(found == 0, expected == 0)
        # A sample is under 500 m along the edge from the nearest point.
        assert (
            np.abs(found - expected) <= 0.1 + 1e-6 * expected + 500**2 / 2 / np.maximum(expected, 1)
        ).all()

        found = crossings[crossings["neighbor_id"] == number]["distance"].to_numpy()
        chords = [tree.query(samples(it, edges, 400))[0].min() for it in lines]
        expected = np.where(expected[:25] == 0, 0, 2 * RADIUS * np.arcsin(np.divide(chords, 2)))
        assert (found <= expected + 10).all() and (
            found >= expected - np.where(expected < 1e5, 3000, 50)
        ).all()


@pytest.mark.parametrize("kind", [1, 2, 4, 5])
def test_every_encoding_gives_one_answer(kind, tmp_path):
    rows = mixed(3, 70)[kind:70:7].to_crs(32631).reset_index(drop=True)
    rows.to_parquet(tmp_path / "native.parquet", geometry_encoding="geoarrow")
    rows.to_wkt(rounding_precision=-1).to_csv(tmp_path / "text.csv", index=False)
    (tmp_path / "a.geojson").write_text(rows.to_json(indent=1, drop_id=True))
    expected = pknn.knn(rows, 2).to_pandas()
    forms = [
        pa.table(rows.to_arrow(geometry_encoding="geoarrow", index=False)),
        *sorted(tmp_path.iterdir()),
    ]
    for form in forms:
        found = pknn.knn(form, 2, features="geometry").to_pandas().sort_values(["id", "rank"])
        assert_allclose(found, expected, rtol=0 if form is forms[1] else 1e-12)


@pytest.mark.parametrize("crs", ["", ", 4326", ", 'EPSG:32631'"])
def test_geometries_are_written_as_geoparquet(crs, tmp_path):
    path = tmp_path / "out.parquet"
    pknn.sql(f"SELECT 1 AS id, st_point(3, 4{crs}) AS place").to_parquet(path)
    frame = gpd.read_parquet(path)
    assert frame.geometry[0] == shapely.Point(3, 4)
    assert (frame.crs and frame.crs.to_string()) == {"": None, ", 4326": "OGC:CRS84"}.get(
        crs, "EPSG:32631"
    )
    assert str(duckdb.read_parquet(str(path)).types[1]).startswith("GEOMETRY")


@pytest.mark.parametrize("code", [2154, 2263, 3035, 3857, 4258, 5070, 7415, 27700, 28992])
def test_proj_reads_the_definition_of_a_code(code, tmp_path):
    pknn.sql(f"SELECT st_point(3, 4, {code}) AS place").to_parquet(tmp_path / "a.parquet")
    assert gpd.read_parquet(tmp_path / "a.parquet").crs.to_epsg() == code


def test_a_copy_keeps_the_crs_and_edges_of_any_encoding(tmp_path):
    rows = mixed(4, 70)[2:70:7].reset_index(drop=True)
    native = pa.table(rows.to_arrow(geometry_encoding="geoarrow", index=False))
    pknn.sql("SELECT * FROM t", t=native).to_parquet(tmp_path / "a.parquet")
    found = gpd.read_parquet(tmp_path / "a.parquet")
    assert found.crs == rows.crs and found.geom_equals_exact(rows, 0).all()
    pknn.sql("COPY (SELECT * FROM t) TO $path", t=native, path=str(tmp_path / "a.csv"))
    assert (tmp_path / "a.csv").read_text().startswith('geometry\n"POLYGON((')
    pknn.sql("SELECT * FROM t", t=table([shapely.Point(1, 2)], "spherical")).to_parquet(
        tmp_path / "b.parquet"
    )
    assert (
        json.loads(pq.read_metadata(tmp_path / "b.parquet").metadata[b"geo"])["columns"][
            "geometry"
        ]["edges"]
        == "spherical"
    )
