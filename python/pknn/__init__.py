"""Exact nearest-neighbour joins, outlier scores and clustering, on DataFrames, arrays and files.

    pknn.knn("points.parquet", 5).to_parquet("pairs.parquet")

Every SQL function is a function here, and a method of `Context`.
"""

from importlib import import_module
from typing import Any

from ._native import VERSION as __version__  # noqa: F401


# The rest loads pyarrow, for which the `pknn` command should not wait.
def _load() -> None:
    globals().update(import_module("._public", __name__).names())


def __getattr__(name: str) -> Any:
    if name == "__all__" or not name.startswith("_"):
        _load()
    if name not in globals():
        raise AttributeError(f"module 'pknn' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    _load()
    return sorted(globals())
