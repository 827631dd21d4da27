"""Files of other tools give the clean file's result, and those tools open ours.

The variable PKNN names the program.
"""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

XY = np.random.default_rng(0).integers(0, 4000, (300, 2)) / 8
TABLE = pa.table({"id": np.arange(300), "x": XY[:, 0], "y": XY[:, 1]})


def nearest() -> list[str]:
    squares = ((XY[:, None] - XY[None]) ** 2).sum(axis=2) + np.diag([np.inf] * len(XY))
    return [f"{row},{neighbor}" for row, neighbor in enumerate(squares.argmin(axis=1))]


class Writers(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="l'été [1] ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_sql(self, sql: str, name: str) -> list[str]:
        flags = ["--quiet", "--format", "csv", "--set", f"PATH={self.folder / name}"]
        output = subprocess.check_output([os.environ["PKNN"], *flags, "-c", sql], text=True)
        return output.splitlines()[1:]

    def check_every_file(self, at_least: int) -> None:
        names = [path.name for path in self.folder.iterdir()]
        self.assertGreaterEqual(len(names), at_least)
        for name in names:
            with self.subTest(name):
                sql = "SELECT id, neighbor_id FROM pknn($PATH, 1) ORDER BY id"
                self.assertEqual(self.run_sql(sql, name), nearest())

    def test_numpy(self) -> None:
        for name, array in {
            "f8": XY,
            "f4": XY.astype("f4"),
            "big-endian": XY.astype(">f4"),
            "by column": np.asfortranarray(XY),
            "whole": (XY * 8).astype("u2"),
        }.items():
            np.save(self.folder / f"{name}.npy", array)
        self.check_every_file(5)

    def test_pandas(self) -> None:
        frame = TABLE.to_pandas().sample(frac=1, random_state=0)
        for codec in [None, "snappy", "gzip", "brotli", "lz4", "zstd"]:
            frame.to_parquet(self.folder / f"{codec}.PARQUET", compression=codec)
        frame.to_parquet(self.folder / "named.parquet.gzip", compression="gzip")
        frame.rename_axis("row").to_parquet(self.folder / "named index.parquet")
        frame.set_index("id").to_parquet(self.folder / "id index.parquet")
        frame.rename(columns={"x": 'côté "a"', "y": "b.c"}).to_parquet(self.folder / "names.pq")
        for end in ["", ".gz", ".bz2", ".xz"]:
            frame.to_csv(self.folder / f"p.csv{end}")
            frame.to_json(self.folder / f"p.jsonl{end}", orient="records", lines=True)
        frame.to_csv(self.folder / "p.TSV", sep="\t", encoding="utf-16")
        for codec in ["uncompressed", "lz4", "zstd"]:
            frame.to_feather(self.folder / f"{codec}.feather", compression=codec)
        frame.to_json(self.folder / "array.json", orient="records")
        frame.to_json(self.folder / "indented.json", orient="records", indent=2)
        self.check_every_file(24)

    def test_a_range_index_is_read_from_the_metadata(self) -> None:
        frame = TABLE.to_pandas().drop(columns="id")
        frame.index = pd.RangeIndex(1, 601, 2, name="id")
        frame.to_parquet(self.folder / "p.parquet", row_group_size=70)
        frame.to_feather(self.folder / "p.feather", chunksize=70)
        for name in ["p.parquet", "p.feather"]:
            found = self.run_sql("SELECT id, x FROM lof($PATH, 1) ORDER BY id", name)
            self.assertEqual(found, [f"{row},{x}" for row, x in frame["x"].items()])

    def test_parts_without_rows_or_columns(self) -> None:
        for name in ["parquet", "feather", "csv"]:
            (folder := self.folder / name).mkdir()
            parts = [pd.DataFrame(), pd.DataFrame(columns=["id", "x"]), TABLE.to_pandas()]
            for at, part in enumerate(parts):
                getattr(part, f"to_{name}")(folder / f"{at}.{name}")
        self.check_every_file(3)

    def test_a_page_with_a_wrong_checksum_names_its_file(self) -> None:
        path = self.folder / "p.parquet"
        pq.write_table(
            TABLE, path, compression="none", use_dictionary=False, write_page_checksum=True
        )
        self.check_every_file(1)
        path.write_bytes(path.read_bytes().replace(XY[:4, 0].tobytes(), bytes(32), 1))
        sql = "SELECT sum(x) FROM $PATH"
        command = [os.environ["PKNN"], "--set", f"PATH={self.folder}", "-c", sql]
        outcome = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(outcome.returncode, 1)
        self.assertRegex(outcome.stderr, "p.parquet.*checksum")

    def test_polars(self) -> None:
        frame = pl.DataFrame(TABLE).with_columns(kind=pl.lit("a", pl.Categorical))
        frame.write_parquet(self.folder / "p.parquet")
        frame.write_ipc(self.folder / "p.arrow")
        frame.write_ipc_stream(self.folder / "p.arrows")
        frame.write_ndjson(self.folder / "p.ndjson")
        vectors = frame.select("id", v=pl.concat_arr("x", "y").cast(pl.Array(pl.Float32, 2)))
        vectors.write_parquet(self.folder / "vectors.parquet")
        self.check_every_file(5)

    def test_duckdb(self) -> None:
        rows = "SELECT id, x::DECIMAL(9, 3) AS x, y, id % 3 AS day FROM points"
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.register("points", TABLE)
            for name, options in [
                ("hive", "FORMAT parquet, PARTITION_BY day"),
                ("hive text", "FORMAT csv, PARTITION_BY day"),
            ]:
                database.execute(f"COPY ({rows}) TO ? ({options})", [str(self.folder / name)])
            for name in ["d.csv.zst", "d.json.zst"]:
                database.execute("COPY points TO ?", [str(self.folder / name)])
        self.check_every_file(4)

    def test_a_folder_as_spark_lays_it_out(self) -> None:
        narrow = pa.schema([("y", pa.float32()), ("id", pa.int32()), ("x", pa.float32())])
        parts = {
            "day=1": TABLE[:100].select(narrow.names).cast(narrow),
            "day=2": TABLE[100:].append_column("note", pa.array(["a"] * 200)),
            "day=__HIVE_DEFAULT_PARTITION__": TABLE[:0],
        }
        for name, part in parts.items():
            (folder := self.folder / "table" / name).mkdir(parents=True)
            pq.write_table(part, folder / "part-00000.snappy.parquet", flavor="spark")
            (folder / ".part-00000.snappy.parquet.crc").write_text("crc")
            (folder.parent / "_SUCCESS").touch()
        self.check_every_file(1)

    def test_our_output_opens_everywhere(self) -> None:
        rows = "(SELECT *, 'é' || id AS name FROM random_points(300, 2))"
        self.run_sql(f"COPY (SELECT * FROM fuzzy_kmeans({rows}, 3)) TO $PATH", "out.parquet")
        path = self.folder / "out.parquet"
        expected = pq.read_table(path).to_pylist()
        self.assertEqual({row["name"] for row in expected}, {f"é{at}" for at in range(300)})
        self.assertEqual(pl.read_parquet(path, glob=False).to_dicts(), expected)
        self.assertEqual(len(pd.read_parquet(path)), 300)
        read = duckdb.execute("FROM read_parquet(?)", [str(path)]).fetchall()
        self.assertEqual(read, [tuple(row.values()) for row in expected])

    def test_each_chosen_encoding_opens_everywhere(self) -> None:
        numbers = np.random.default_rng(0).integers(0, 2**64, 30_000, dtype="u8")
        gaps = numbers % 11 == 0
        columns = {kind: numbers.astype(kind) for kind in ["i1", "u2", "i4", "u4", "i8", "u8"]}
        columns |= {"runs": np.repeat(numbers[:7500], 4), "few": numbers % 5, "f4": numbers / 3}
        table = pa.table({name: pa.array(values, mask=gaps) for name, values in columns.items()})
        pq.write_table(table, self.folder / "in.parquet")
        source = str(self.folder / "in.parquet").replace("'", "''")
        self.run_sql(f"COPY (SELECT * FROM '{source}') TO $PATH", "out.parquet")
        path = self.folder / "out.parquet"
        self.assertEqual(pq.read_table(path).to_pylist(), table.to_pylist())
        self.assertEqual(pl.read_parquet(path, glob=False).to_dicts(), table.to_pylist())
        read = duckdb.execute("FROM read_parquet(?)", [str(path)]).fetchall()
        self.assertEqual(read, [tuple(row.values()) for row in table.to_pylist()])
        group = pq.read_metadata(path).row_group(0)
        used = {name for at in range(len(columns)) for name in group.column(at).encodings}
        self.assertEqual(used, {"PLAIN", "RLE", "RLE_DICTIONARY", "DELTA_BINARY_PACKED"})
