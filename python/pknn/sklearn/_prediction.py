"""Classification and regression by neighbours."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ._neighbors import KNeighbors
from ._space import require


class Predictor(KNeighbors):
    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[np.ndarray], np.ndarray] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.algorithm = n_neighbors, weights, algorithm
        self.leaf_size, self.p, self.metric = leaf_size, p, metric
        self.metric_params, self.n_jobs = metric_params, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _fit_with(self, X: Any, y: Any, is_numeric: bool) -> np.ndarray:
        """Returns y, checked."""
        is_known = self.weights in (None, "uniform", "distance") or callable(self.weights)
        require(is_known, "weights", self.weights, "'uniform', 'distance' or a function")
        _, y = validate_data(
            self, X, y, accept_sparse="csr", multi_output=True, y_numeric=is_numeric
        )
        self._fit(X)
        return np.asarray(y)

    def _shares(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's neighbours, and their weights, which add up to 1."""
        distances, indices = self.kneighbors(X)
        if callable(self.weights):
            weights = self.weights(distances)
        elif self.weights == "distance":
            nearest = distances[:, :1]
            weights = np.divide(
                nearest, distances, np.ones_like(distances), where=distances > nearest
            )
        else:
            weights = np.ones_like(distances)
        totals = weights.sum(axis=1, keepdims=True)
        if not totals.all():
            raise ValueError("The function of weights gave all the neighbours of a row 0.")
        return indices, weights / totals


class KNeighborsClassifier(ClassifierMixin, Predictor):
    """As `sklearn.neighbors.KNeighborsClassifier`: a tied vote goes to the first of `classes_`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        y = self._fit_with(X, y, is_numeric=False)
        check_classification_targets(y)
        self.outputs_2d_ = y.ndim == 2 and y.shape[1] > 1
        self._outputs = [np.unique(it, return_inverse=True) for it in y.reshape(len(y), -1).T]
        classes = [it for it, _ in self._outputs]
        self.classes_ = classes if self.outputs_2d_ else classes[0]
        return self

    def _votes(self, X: Any) -> list[np.ndarray]:
        check_is_fitted(self)
        indices, shares = self._shares(X)
        rows, votes = len(indices), []
        for classes, labels in self._outputs:
            slots = labels[indices] + len(classes) * np.arange(rows)[:, None]
            votes.append(
                np.bincount(slots.ravel(), shares.ravel(), rows * len(classes)).reshape(rows, -1)
            )
        return votes

    def predict_proba(self, X: Any) -> Any:
        """Without X, each fitted row is predicted from the others."""
        votes = self._votes(X)
        return votes if self.outputs_2d_ else votes[0]

    def predict(self, X: Any) -> np.ndarray:
        pairs = zip(self._votes(X), self._outputs, strict=True)
        winners = [classes[votes.argmax(axis=1)] for votes, (classes, _) in pairs]
        return np.column_stack(winners) if self.outputs_2d_ else np.asarray(winners[0])


class KNeighborsRegressor(RegressorMixin, Predictor):
    """As `sklearn.neighbors.KNeighborsRegressor`."""

    def fit(self, X: Any, y: Any) -> Self:
        self._y = self._fit_with(X, y, is_numeric=True)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Without X, each fitted row is predicted from the others."""
        indices, shares = self._shares(X)
        return np.asarray(np.einsum("ij,ij...->i...", shares, self._y[indices]))
