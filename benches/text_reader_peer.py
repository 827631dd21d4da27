#!/usr/bin/env python3
"""Reads `id, x0, x1` as CSV or JSON lines with pyarrow. Prints the seconds, and then the sums."""

import sys
import time

import pyarrow.compute as pc
from pyarrow import csv, json

if __name__ == "__main__":
    started = time.perf_counter()
    table = (csv.read_csv if sys.argv[1].endswith(".csv") else json.read_json)(sys.argv[1])
    sums = [pc.sum(column).as_py() for column in table.columns]
    print(time.perf_counter() - started, *sums, sep=",")
