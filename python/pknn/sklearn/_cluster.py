"""DBSCAN and k-means."""

import warnings
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

import pknn

from ._space import (
    Estimator,
    Space,
    checked,
    checked_weights,
    context,
    in_form_of,
    require,
    require_count,
    require_length,
    weighted,
)

# scikit-learn's n_init="auto", where a start is drawn without care.
RANDOM_STARTS = 10


class DBSCAN(ClusterMixin, Estimator):
    """As `sklearn.cluster.DBSCAN`, but a border row joins its nearest core."""

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps, self.min_samples, self.metric, self.metric_params = (
            eps,
            min_samples,
            metric,
            metric_params,
        )
        self.algorithm, self.leaf_size, self.p, self.n_jobs = algorithm, leaf_size, p, n_jobs

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        require_length("eps", self.eps)
        require_count("min_samples", self.min_samples)
        X = checked(self, X, reset=True)
        space = Space.of(self, X.shape[1])
        metric: Any = space.metric
        weights = None if sample_weight is None else checked_weights(sample_weight, X)
        rows, weight = weighted(space.rows(X), weights)
        result = context(self.n_jobs).dbscan(
            rows, space.reach(self.eps), min_samples=self.min_samples, metric=metric, **weight
        )
        added = result._added()
        self.labels_ = np.array(added["cluster_id"].fill_null(-1), np.intp)
        self.core_sample_indices_ = np.flatnonzero(added["is_core"])
        self.components_ = X[self.core_sample_indices_]
        return self


def centers_of(model: pa.Table, dims: int) -> np.ndarray:
    centers = np.zeros((model.num_rows, dims))
    for cluster, center in zip(model["cluster_id"].to_pylist(), model["center"], strict=True):
        if isinstance(center, pa.StructScalar):
            if center.is_valid:
                centers[cluster, np.asarray(center["indices"].values)] = center["values"].values
        else:
            centers[cluster] = center.values
    return centers


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """As `sklearn.cluster.KMeans`. `init="k-means++"` is its parallel form, k-means||."""

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters, self.init, self.n_init, self.max_iter, self.tol = (
            n_clusters,
            init,
            n_init,
            max_iter,
            tol,
        )
        self.verbose, self.random_state, self.copy_x, self.algorithm = (
            verbose,
            random_state,
            copy_x,
            algorithm,
        )

    def _starts(self, X: Any, weights: np.ndarray | None) -> list[dict[str, Any]]:
        """The arguments of each fit."""
        k, init, random = self.n_clusters, self.init, check_random_state(self.random_state)
        count = None if self.n_init == "auto" else int(self.n_init)
        if isinstance(init, str) and init == "k-means++":
            return [{"k": k, "restarts": count or 1, "seed": random.randint(2**31)}]
        if isinstance(init, str):
            require(init == "random", "init", init, "'k-means++', 'random', an array or a callable")
            chances = None if weights is None else weights / weights.sum()
            starts = [
                X[random.choice(X.shape[0], k, replace=False, p=chances)]
                for _ in range(count or RANDOM_STARTS)
            ]
        elif callable(init):
            starts = [init(X, k, random_state=random) for _ in range(count or RANDOM_STARTS)]
        else:
            starts = [init]
        starts = [check_array(it, accept_sparse="csr", dtype=np.float64) for it in starts]
        for start in starts:
            require(
                start.shape == (k, X.shape[1]), "The shape of init", start.shape, f"{k, X.shape[1]}"
            )
        return [{"init": it.toarray() if sparse.issparse(it) else it} for it in starts]

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        require_count("n_clusters", self.n_clusters)
        require_count("max_iter", self.max_iter)
        require_length("tol", self.tol)
        require_count("n_init", 1 if self.n_init == "auto" else self.n_init)
        require(
            not self.verbose, "verbose", self.verbose, "0; a long fit shows its progress anyway"
        )
        require(
            self.algorithm in ("lloyd", "elkan"), "algorithm", self.algorithm, "'lloyd' or 'elkan'"
        )
        X = checked(self, X, reset=True)
        if X.shape[0] < self.n_clusters:
            raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={self.n_clusters}.")
        # scikit-learn bounds the sum of the centres' squared moves by tol times a feature's mean
        # variance. No centre moves by more than this share of the rows' spread before that holds.
        tol = (self.tol / (self.n_clusters * X.shape[1])) ** 0.5
        weights = None if sample_weight is None else checked_weights(sample_weight, X)
        rows, weight = weighted(X, weights)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(converge|distinct rows)", pknn.PknnWarning)
            models = [
                context()
                .kmeans_fit(
                    rows, metric="euclidean", max_iter=self.max_iter, tol=tol, **start | weight
                )
                .to_arrow()
                for start in self._starts(X, weights)
            ]
        model = min(models, key=lambda it: sum(it["inertia"].to_pylist()))
        if model.num_rows < self.n_clusters:
            warnings.warn(
                f"X has only {model.num_rows} distinct rows for {self.n_clusters} clusters.",
                ConvergenceWarning,
                stacklevel=2,
            )
        centers = centers_of(model, X.shape[1])
        self.cluster_centers_ = np.resize(centers, (self.n_clusters, X.shape[1])).astype(X.dtype)
        self.n_iter_, self._n_features_out = model["iterations"][0].as_py(), self.n_clusters
        self.labels_, self.inertia_ = self._nearest(X, weights)
        return self

    def _nearest(self, X: Any, weights: np.ndarray | None = None) -> tuple[np.ndarray, float]:
        """Each row's cluster, and the sum of their squared distances."""
        centers = in_form_of(self.cluster_centers_, X)
        distances, labels = context().knn_join(X, centers, 1, metric="euclidean").to_numpy()
        squares = np.square(distances[:, 0]) * (1 if weights is None else weights)
        return labels[:, 0].astype(np.int32), float(squares.sum())

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return checked(self, X, reset=False)

    def predict(self, X: Any) -> np.ndarray:
        return self._nearest(self._checked(X))[0]

    def score(self, X: Any, y: object = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X."""
        X = self._checked(X)
        return -self._nearest(X, checked_weights(sample_weight, X))[1]

    def transform(self, X: Any) -> Any:
        """Each row's distance to every centre."""
        return euclidean_distances(self._checked(X), self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
