"""HDBSCAN."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import ClusterMixin
from sklearn.metrics import pairwise_distances_chunked
from sklearn.utils.validation import check_is_fitted, validate_data

from ._space import Estimator, Space, context, require, require_count, require_length

INFINITE, MISSING = -2, -3


class HDBSCAN(ClusterMixin, Estimator):
    """As `sklearn.cluster.HDBSCAN`, but edges of equal weight merge at once.

    Clusters are numbered by their first rows. `outlier_scores_` has each row's GLOSH score.
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = False,
    ) -> None:
        self.min_cluster_size, self.min_samples = min_cluster_size, min_samples
        self.cluster_selection_epsilon, self.max_cluster_size = (
            cluster_selection_epsilon,
            max_cluster_size,
        )
        self.metric, self.metric_params, self.alpha = metric, metric_params, alpha
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster, self.store_centers, self.copy = (
            allow_single_cluster,
            store_centers,
            copy,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check(self, rows: int) -> None:
        require(self.alpha == 1, "alpha", self.alpha, "1")
        kinds = (None, "centroid", "medoid", "both")
        require(self.store_centers in kinds, "store_centers", self.store_centers, f"one of {kinds}")
        require_length("cluster_selection_epsilon", self.cluster_selection_epsilon)
        require_count("min_samples", self._min_samples)
        if rows == 1:
            raise ValueError("n_samples=1 while HDBSCAN requires more than one sample")
        require(
            self._min_samples <= rows,
            "min_samples",
            self._min_samples,
            f"at most the {rows} rows of X",
        )

    def fit(self, X: Any, y: object = None) -> Self:
        X = validate_data(
            self, X, accept_sparse="csr", dtype=[np.float64, np.float32], ensure_all_finite=False
        )
        sums = np.asarray(abs(X).sum(axis=1, dtype="f8")).ravel()
        self._is_finite = np.isfinite(sums)
        X = X if self._is_finite.all() else X[self._is_finite]
        self._min_samples = self.min_cluster_size if self.min_samples is None else self.min_samples
        self._check(X.shape[0])
        self._space = Space.of(self, X.shape[1])
        self._rows = self._space.rows(X)
        settings: dict[str, Any] = {
            "metric": self._space.metric,
            "selection": self.cluster_selection_method,
        }
        found = context(self.n_jobs).hdbscan(
            self._rows,
            self.min_cluster_size,
            min_samples=self._min_samples,
            epsilon=self._space.reach(self.cluster_selection_epsilon),
            # As in scikit-learn, it does not limit leaves.
            max_cluster_size=self.max_cluster_size
            if self.cluster_selection_method == "eom"
            else None,
            allow_single_cluster=bool(self.allow_single_cluster),
            **settings,
        )
        added = found._added()
        self.labels_ = np.where(np.isnan(sums), MISSING, INFINITE).astype(np.intp)
        self.probabilities_ = np.where(np.isnan(sums), np.nan, 0.0)
        self.outlier_scores_ = np.full(len(sums), np.nan)
        self.labels_[self._is_finite] = added["cluster_id"].fill_null(-1)
        self.probabilities_[self._is_finite] = added["probability"]
        self.outlier_scores_[self._is_finite] = added["outlier_score"]
        if self.store_centers:
            self._store_centers(X)
        return self

    def _store_centers(self, X: Any) -> None:
        labels, weights = self.labels_[self._is_finite], self.probabilities_[self._is_finite]
        order = np.argsort(labels, kind="stable")
        clusters = np.split(order, np.searchsorted(labels[order], np.arange(labels.max() + 1)))[1:]

        def medoid(rows: np.ndarray) -> Any:
            chunks = pairwise_distances_chunked(X[rows], metric=self._space.metric)
            return rows[np.concatenate([it @ weights[rows] for it in chunks]).argmin()]

        if self.store_centers in ("centroid", "both"):
            centroids = [weights[it] @ X[it] / weights[it].sum() for it in clusters]
            self.centroids_ = np.reshape(centroids, (len(clusters), X.shape[1]))
        if self.store_centers in ("medoid", "both"):
            medoids = X[np.array([medoid(it) for it in clusters], np.intp)]
            self.medoids_ = medoids.toarray() if sparse.issparse(medoids) else medoids

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> np.ndarray:
        """The labels of DBSCAN without border rows: the tree's parts below `cut_distance`."""
        check_is_fitted(self)
        metric: Any = self._space.metric
        edges = (
            context(self.n_jobs)
            .spanning_tree(self._rows, self._min_samples, metric=metric)
            .to_arrow()
        )
        starts, ends, weights = (np.asarray(it) for it in edges.columns)
        is_kept, rows = weights / self._space.unit < cut_distance, self._rows.shape[0]
        graph = sparse.coo_matrix(
            (is_kept[is_kept], (starts[is_kept], ends[is_kept])), (rows, rows)
        )
        parts = connected_components(graph, directed=False)[1]
        is_large = np.bincount(parts) >= min_cluster_size
        labels = self.labels_.copy()
        labels[self._is_finite] = np.where(is_large, is_large.cumsum() - 1, -1)[parts]
        return labels
