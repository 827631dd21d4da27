#!/usr/bin/env python3
"""`geometries_peer.py PLACES BASE EVERY PEER`: each place's nearest shape, by `geos` or `sedonadb`.

Searches one place in EVERY. Prints the seconds that all would take, and then the sample's sum of
distances.
"""

import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import shapely


def geos(places: pa.Table, base: pa.Table) -> float:
    tree = shapely.STRtree(shapely.from_wkb(base["geometry"]))
    points = shapely.points(places["x0"], places["x1"])
    return float(tree.query_nearest(points, return_distance=True, all_matches=False)[1].sum())


def sedonadb(places: pa.Table, base: pa.Table) -> float:
    from sedonadb import connect

    engine = connect()
    engine.create_data_frame(places).to_view("places")
    engine.create_data_frame(
        pa.table({"wkb": base["geometry"].combine_chunks().cast(pa.binary())})
    ).to_view("base")
    query = """SELECT sum(ST_Distance(p, g)) FROM (SELECT ST_Point(x0, x1) AS p FROM places)
        JOIN (SELECT ST_GeomFromWKB(wkb) AS g FROM base) ON ST_KNN(p, g, 1, false)"""
    return float(engine.sql(query).to_arrow_table()[0][0].as_py())


def main(places: str, base: str, every: str, peer: str) -> None:
    search = {"geos": geos, "sedonadb": sedonadb}[peer]
    started = time.perf_counter()
    rows, shapes = pq.read_table(places), pq.read_table(base)
    search(rows.slice(0, 1), shapes)
    fixed = time.perf_counter() - started
    started = time.perf_counter()
    search(rows.slice(0, 1), shapes)
    building = time.perf_counter() - started
    started = time.perf_counter()
    total = search(rows.filter(rows["id"].to_numpy() % int(every) == 0), shapes)
    print(fixed + (time.perf_counter() - started - building) * int(every), total, sep=",")


if __name__ == "__main__":
    main(*sys.argv[1:])
