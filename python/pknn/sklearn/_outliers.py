"""The local outlier factor."""

import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._neighbors import KNeighbors
from ._space import context, require

# Inliers score about -1.
AUTO_OFFSET = -1.5


def needs_novelty(wanted: bool) -> Any:
    def check(estimator: "LocalOutlierFactor") -> bool:
        if bool(estimator.novelty) != wanted:
            raise AttributeError(f"This method is available only with novelty={wanted}.")
        return True

    return available_if(check)


class LocalOutlierFactor(OutlierMixin, KNeighbors):
    """As `sklearn.neighbors.LocalOutlierFactor`, but many copies of a row inflate no score."""

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.algorithm, self.leaf_size = n_neighbors, algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.contamination, self.novelty, self.n_jobs = contamination, novelty, n_jobs

    def _scores(self, rows: Any, reference: Any) -> np.ndarray:
        metric: Any = self._space.metric
        scored = context(self.n_jobs).lof(
            rows, self.n_neighbors_, reference=reference, metric=metric, include_ties=False
        )
        return -np.asarray(scored._added()["lof"], self._fit_X.dtype)

    def fit(self, X: Any, y: object = None) -> Self:
        share = self.contamination
        is_share = isinstance(share, Real) and 0 < float(share) <= 0.5
        require(
            is_share or share == "auto", "contamination", share, "'auto', or above 0 and up to 0.5"
        )
        self._fit(X)
        if self.n_samples_fit_ < 2:
            raise ValueError("A row needs a neighbour, but n_samples = 1.")
        if self.n_neighbors > self.n_samples_fit_:
            warnings.warn(
                f"n_neighbors is lowered to {self.n_samples_fit_ - 1}, for want of rows.",
                stacklevel=2,
            )
        self.n_neighbors_ = min(self.n_neighbors, self.n_samples_fit_ - 1)
        self.negative_outlier_factor_ = scores = self._scores(self._rows, None)
        self.offset_ = np.percentile(scores, 100 * float(share)) if is_share else AUTO_OFFSET
        return self

    @needs_novelty(False)
    def fit_predict(self, X: Any, y: object = None) -> np.ndarray:
        """-1 for an outlier, and 1 for any other row."""
        return np.where(self.fit(X).negative_outlier_factor_ < self.offset_, -1, 1)

    @needs_novelty(True)
    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the local outlier factor of new rows."""
        check_is_fitted(self)
        return self._scores(self._queries(X), self._rows)

    @needs_novelty(True)
    def decision_function(self, X: Any) -> np.ndarray:
        """Negative for an outlier."""
        return np.asarray(self.score_samples(X) - self.offset_)

    @needs_novelty(True)
    def predict(self, X: Any) -> np.ndarray:
        """-1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)
