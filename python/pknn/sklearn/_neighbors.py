"""Neighbour queries and graphs."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

import pknn

from ._space import (
    Estimator,
    Space,
    checked,
    context,
    in_form_of,
    require,
    require_count,
    require_length,
)


def require_mode(mode: str) -> None:
    require(mode in ("connectivity", "distance"), "mode", mode, "'connectivity' or 'distance'")


def graph(
    mode: str, distances: np.ndarray, indices: np.ndarray, starts: np.ndarray, columns: int
) -> Any:
    require_mode(mode)
    values = distances if mode == "distance" else np.ones(len(indices))
    return sparse.csr_matrix((values, indices, starts), shape=(len(starts) - 1, columns))


class KNeighbors(Estimator):
    """Fitting only keeps the rows. Each query indexes them anew, so ask for many rows at once."""

    n_neighbors: int
    n_jobs: int | None

    def _fit(self, X: Any) -> None:
        if self.n_neighbors is not None:
            require_count("n_neighbors", self.n_neighbors)
        self._fit_X = checked(self, X, reset=True)
        self._space = Space.of(self, self.n_features_in_)
        self._rows = self._space.rows(self._fit_X)
        self.effective_metric_, self.n_samples_fit_ = self._space.metric, self._fit_X.shape[0]
        self.effective_metric_params_: dict[str, object] = {}

    def _queries(self, X: Any) -> Any:
        return self._space.rows(in_form_of(checked(self, X, reset=False), self._fit_X))

    def _join(self, queries: Any, **limits: Any) -> pknn.Result:
        ctx, limits["metric"] = context(self.n_jobs), self._space.metric
        return (
            ctx.knn(self._rows, **limits)
            if queries is None
            else ctx.knn_join(queries, self._rows, **limits)
        )

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Each row's nearest fitted rows. Without X, each fitted row's nearest others."""
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        require_count("n_neighbors", k)
        queries = None if X is None else self._queries(X)
        if k > self.n_samples_fit_ - (X is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, "
                f"but n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}"
            )
        distances, indices = self._join(queries, k=k).to_numpy()
        if self._space.unit != 1:
            distances /= self._space.unit
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a CSR matrix of ones or of distances."""
        distances, indices = self.kneighbors(X, n_neighbors)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        return graph(mode, distances.ravel(), indices.ravel(), starts, self.n_samples_fit_)


class NearestNeighbors(KNeighbors):
    """As `sklearn.neighbors.NearestNeighbors`. Ties go to the earlier row."""

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.radius, self.algorithm, self.leaf_size = (
            n_neighbors,
            radius,
            algorithm,
            leaf_size,
        )
        self.metric, self.p, self.metric_params, self.n_jobs = metric, p, metric_params, n_jobs

    def fit(self, X: Any, y: object = None) -> Self:
        if self.radius is not None:
            require_length("radius", self.radius)
        self._fit(X)
        return self

    def _within(self, X: Any, radius: float | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All the lists' distances and indices, and where each list starts."""
        check_is_fitted(self)
        radius = self.radius if radius is None else radius
        require_length("radius", radius)
        queries = None if X is None else self._queries(X)
        pairs = self._join(queries, max_distance=self._space.reach(radius)).to_arrow()
        ids, distances, indices = (np.array(pairs[it]) for it in ("id", "distance", "neighbor_id"))
        rows = (self._rows if queries is None else queries).shape[0]
        return distances / self._space.unit, indices, np.searchsorted(ids, np.arange(rows + 1))

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Arrays of each row's neighbours within the radius. They are always sorted."""
        *values, starts = self._within(X, radius)
        distances, indices = (
            np.fromiter(np.split(it, starts[1:-1]), object, len(starts) - 1) for it in values
        )
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of ones or of distances."""
        return graph(mode, *self._within(X, radius), self.n_samples_fit_)


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KNeighbors):
    """As `sklearn.neighbors.KNeighborsTransformer`: the graph for a `metric="precomputed"`."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.n_neighbors, self.algorithm, self.leaf_size = (
            mode,
            n_neighbors,
            algorithm,
            leaf_size,
        )
        self.metric, self.p, self.metric_params, self.n_jobs = metric, p, metric_params, n_jobs

    def fit(self, X: Any, y: object = None) -> Self:
        require_mode(self.mode)
        self._fit(X)
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Any) -> Any:
        """With distances there is one more neighbour, since a fitted row finds itself."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)
