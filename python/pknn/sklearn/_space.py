"""scikit-learn's metrics and shared arguments, as pknn's."""

import math
import os
import sys
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import _check_sample_weight, validate_data

import pknn

from .._inputs import flat, in_memory

EARTH_RADIUS = 6_371_008.8
ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev"}
BY_POWER = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "haversine", "hamming", "jaccard")
ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")


def require(holds: object, name: str, value: object, allowed: str) -> None:
    if not holds:
        raise ValueError(f"{name} cannot be {value!r}. It must be {allowed}.")


def require_count(name: str, value: Any) -> None:
    require(isinstance(value, Integral) and int(value) >= 1, name, value, "an integer, 1 or more")


def require_length(name: str, value: Any) -> None:
    require(isinstance(value, Real) and float(value) >= 0, name, value, "a number, 0 or more")


@cache
def context_of(threads: int | None, _process: int) -> pknn.Context:
    return pknn.Context(threads)


def context(n_jobs: int | None = None) -> pknn.Context:
    return context_of(None if n_jobs is None else effective_n_jobs(n_jobs), os.getpid())


def checked(estimator: Any, X: Any, reset: bool) -> Any:
    return validate_data(
        estimator, X, accept_sparse="csr", dtype=[np.float64, np.float32], reset=reset
    )


def checked_weights(sample_weight: Any, X: Any) -> np.ndarray:
    weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("sample_weight must hold at least one non-zero weight.")
    return np.asarray(weights)


def weighted(rows: Any, weights: np.ndarray | None) -> tuple[Any, dict[str, Any]]:
    """A call's input, and the argument that names its weights."""
    table = None if weights is None else in_memory(rows, "vector")
    if table is None:
        return rows, {}
    return table.arrow.append_column("weight", flat(weights)), {"weight": "weight"}


def in_form_of(X: Any, other: Any) -> Any:
    """pknn joins sparse rows only with sparse ones."""
    if sparse.issparse(X) == sparse.issparse(other):
        return X
    return X.toarray() if sparse.issparse(X) else sparse.csr_matrix(X)


@dataclass(frozen=True)
class Space:
    metric: str
    # pknn's distance for scikit-learn's 1.
    unit: float

    @classmethod
    def of(cls, estimator: Any, dims: int) -> "Space":
        metric, others = estimator.metric, dict(estimator.metric_params or {})
        require(
            estimator.algorithm in ALGORITHMS,
            "algorithm",
            estimator.algorithm,
            f"one of {ALGORITHMS}",
        )
        require_count("leaf_size", estimator.leaf_size)
        if isinstance(metric, str) and metric in ("minkowski", "p"):
            own = getattr(estimator, "p", None)
            power = others.pop("p", 2 if own is None else own)
            require(isinstance(power, Real) and power in BY_POWER, "p", power, "1, 2 or inf")
            metric = BY_POWER[power]
        metric = ALIASES.get(metric, metric) if isinstance(metric, str) else metric
        require(
            isinstance(metric, str) and metric in METRICS,
            "metric",
            metric,
            f"'minkowski' or one of {METRICS}",
        )
        require(
            not others, "metric_params", estimator.metric_params, "empty, or give minkowski its p"
        )
        return cls(metric, {"haversine": EARTH_RADIUS, "hamming": dims}.get(metric, 1))

    def reach(self, radius: float) -> float:
        """pknn's distance, such that a pair on the radius stays within it."""
        reach = float(radius) * self.unit
        if reach == 0:
            return reach
        # The product may round below a distance that divides back to the radius.
        beyond = math.nextafter(reach, math.inf)
        return min(beyond if beyond / self.unit <= radius else reach, sys.float_info.max)

    def rows(self, X: Any) -> Any:
        if self.metric == "cosine" and not np.asarray((X != 0).sum(axis=1)).all():
            raise ValueError("X has a row of zeros, which has no cosine distance. Leave it out.")
        if self.metric == "jaccard":
            return X != 0
        if self.metric in ("euclidean", "cosine"):
            return X
        if sparse.issparse(X):
            raise ValueError(f"Sparse input is not supported under the metric {self.metric!r}.")
        if self.metric == "hamming":
            if not np.isin(X, (0, 1)).all():
                raise ValueError("Under the metric 'hamming', X must hold only 0 and 1.")
            return X != 0
        return degrees(X) if self.metric == "haversine" else X


def degrees(X: np.ndarray) -> np.ndarray:
    """Longitude and latitude, from latitude and longitude in radians."""
    if X.shape[1] != 2 or np.abs(X[:, 0]).max() > np.float32(np.pi / 2):
        raise ValueError(
            "Under the metric 'haversine', X must be latitude and longitude, in radians."
        )
    latitudes, longitudes = np.degrees(X.T, dtype="f8")
    is_beyond = np.abs(longitudes) > 180
    longitudes[is_beyond] = (longitudes[is_beyond] + 180) % 360 - 180
    return np.column_stack([longitudes, latitudes.clip(-90, 90)])


class Estimator(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
