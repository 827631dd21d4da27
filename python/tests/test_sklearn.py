"""The estimators, against scikit-learn's checks and its own classes."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from pknn.sklearn import (
    DBSCAN,
    HDBSCAN,
    KMeans,
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    LocalOutlierFactor,
    NearestNeighbors,
)

X, _ = make_blobs(400, centers=4, random_state=0)
NEW = X[:60] + 0.3
RADIANS = X / 8 * [1, 9]
BITS = np.random.default_rng(0).random((200, 30)) < 0.4
# scikit-learn waives these for its own classes.
WAIVED = {
    KNeighborsTransformer: {
        "check_methods_sample_order_invariance": "the graph's columns are rows"
    },
    KMeans: {
        f"check_sample_weight_equivalence_on_{form}_data": "copies draw another start"
        for form in ("dense", "sparse")
    },
}


@parametrize_with_checks(
    [
        NearestNeighbors(),
        KNeighborsTransformer(),
        LocalOutlierFactor(),
        LocalOutlierFactor(novelty=True),
        DBSCAN(),
        KMeans(),
        HDBSCAN(),
        KNeighborsClassifier(),
        KNeighborsRegressor(),
    ],
    expected_failed_checks=lambda it: WAIVED.get(type(it), {}),
)
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (X, {}),
        (X, {"p": 1}),
        (X, {"metric": "chebyshev", "n_jobs": 1}),
        (sparse.csr_matrix(X), {"metric": "cosine"}),
        (RADIANS, {"metric": "haversine", "algorithm": "ball_tree"}),
        (BITS, {"metric": "hamming"}),
        (BITS, {"metric": "jaccard"}),
    ],
)
def test_neighbours_are_scikit_learns(rows, settings):
    ours, theirs = (
        it(**settings).fit(rows[50:])
        for it in (NearestNeighbors, sklearn.neighbors.NearestNeighbors)
    )
    for queries in [None, rows[:50]]:
        found, expected = (it.kneighbors(queries) for it in (ours, theirs))
        assert_allclose(found[0], expected[0], atol=1e-9)
        if rows is not BITS:
            assert_array_equal(found[1], expected[1])
        radius = np.median(expected[0]) * (1 if rows is BITS else 1.001)
        found, expected = (it.radius_neighbors(queries, radius)[1] for it in (ours, theirs))
        assert [sorted(it) for it in found] == [sorted(it) for it in expected]
        found, expected = (
            it.radius_neighbors_graph(queries, radius, "distance").toarray()
            for it in (ours, theirs)
        )
        assert_allclose(found, expected, atol=1e-9)


def test_a_neighbour_lies_within_its_own_distance():
    search = NearestNeighbors(metric="haversine").fit(RADIANS[50:])
    for query in RADIANS[:50, None]:
        distances, neighbors = (it[0] for it in search.kneighbors(query, 3))
        for count, radius in enumerate(distances, 1):
            assert set(search.radius_neighbors(query, radius)[1][0]) == set(neighbors[:count])


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_graphs_are_scikit_learns(mode):
    found, expected = (
        it(mode=mode).fit_transform(X)
        for it in (KNeighborsTransformer, sklearn.neighbors.KNeighborsTransformer)
    )
    assert_array_equal(found.indices, expected.indices)
    assert_allclose(found.data, expected.data)


def test_outliers_are_scikit_learns():
    classes = LocalOutlierFactor, sklearn.neighbors.LocalOutlierFactor
    assert_array_equal(*(it(contamination=0.1).fit_predict(X) for it in classes))
    assert_allclose(*(it(novelty=True).fit(X).decision_function(NEW) for it in classes), atol=1e-6)


def test_density_clusters_are_scikit_learns():
    ours, theirs = (it(0.4).fit(X) for it in (DBSCAN, sklearn.cluster.DBSCAN))
    cores = theirs.core_sample_indices_
    assert_array_equal(ours.core_sample_indices_, cores)
    assert_array_equal(ours.labels_[cores], theirs.labels_[cores])
    assert_array_equal(ours.labels_ == -1, theirs.labels_ == -1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_k_means_from_one_start_is_scikit_learns(form):
    ours, theirs = (
        it(4, init=X[:4], tol=0).fit(form(X)) for it in (KMeans, sklearn.cluster.KMeans)
    )
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose([ours.inertia_, ours.score(NEW)], [theirs.inertia_, theirs.score(NEW)])
    assert_allclose(ours.transform(NEW), theirs.transform(NEW))


def test_pipelines_are_searched_and_pickled():
    rows, labels = load_wine(return_X_y=True)
    vote = sklearn.neighbors.KNeighborsClassifier(metric="precomputed")
    pipeline = make_pipeline(StandardScaler(), KNeighborsTransformer(n_neighbors=9), vote)
    search = GridSearchCV(pipeline, {"kneighborstransformer__p": [1, 2]}, cv=3, n_jobs=2).fit(
        rows, labels
    )
    assert pickle.loads(pickle.dumps(search)).score(rows, labels) > 0.95
    search = GridSearchCV(KMeans(random_state=0), {"n_clusters": [2, 4]}, cv=2).fit(X)
    assert search.best_params_ == {"n_clusters": 4}


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (NearestNeighbors(p=3), "p cannot be 3"),
        (NearestNeighbors(metric="precomputed"), "metric cannot be"),
        (NearestNeighbors(metric=len), "metric cannot be"),
        (NearestNeighbors(metric_params={"w": [1, 2]}), "metric_params"),
        (NearestNeighbors(algorithm="lsh"), "algorithm"),
        (NearestNeighbors(metric="hamming"), "only 0 and 1"),
        (DBSCAN(metric="haversine"), "radians"),
        (LocalOutlierFactor(contamination=0.9), "contamination"),
        (KMeans(verbose=1), "verbose"),
        (KMeans(init=X[:3]), "shape of init"),
    ],
    ids=str,
)
def test_what_cannot_be_honoured_is_an_error(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_sample_weight_is_scikit_learns(form):
    rows, weights = form(X), np.random.default_rng(0).uniform(0.01, 3, len(X))
    ours, theirs = (
        it(0.4, min_samples=7).fit(rows, sample_weight=weights)
        for it in (DBSCAN, sklearn.cluster.DBSCAN)
    )
    cores = theirs.core_sample_indices_
    assert_array_equal(ours.core_sample_indices_, cores)
    assert_array_equal(ours.labels_[cores], theirs.labels_[cores])
    ours, theirs = (
        it(4, init=X[:4], tol=0).fit(rows, sample_weight=weights)
        for it in (KMeans, sklearn.cluster.KMeans)
    )
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert_allclose([ours.inertia_, -ours.score(rows, sample_weight=weights)], theirs.inertia_)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"metric": "manhattan", "cluster_selection_method": "leaf"},
        {"max_cluster_size": 60},
        {"allow_single_cluster": True, "min_cluster_size": 250},
    ],
)
def test_hierarchical_clusters_are_scikit_learns_where_no_edges_tie(settings):
    rows = np.vstack([X, [[np.nan, 0], [np.inf, 0]]])
    settings = {"min_samples": 1, "min_cluster_size": 8, "copy": True} | settings
    ours, theirs = (it(**settings).fit(rows) for it in (HDBSCAN, sklearn.cluster.HDBSCAN))
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert_array_equal(ours.labels_.clip(max=0), theirs.labels_.clip(max=0))
    assert_allclose(ours.probabilities_, theirs.probabilities_)
    assert adjusted_rand_score(*(it.dbscan_clustering(0.3) for it in (ours, theirs))) == 1


def test_hierarchical_clusters_have_scikit_learns_centres():
    ours, theirs = (
        it(8, 1, store_centers="both", copy=True).fit(X)
        for it in (HDBSCAN, sklearn.cluster.HDBSCAN)
    )
    for name in ["centroids_", "medoids_"]:
        assert_allclose(*(np.sort(getattr(it, name), axis=0) for it in (ours, theirs)))


@pytest.mark.skipif("PKNN_REFERENCE_DATA" not in os.environ, reason="needs PKNN_REFERENCE_DATA")
@pytest.mark.parametrize(
    "name", ["chameleon_t4_8k", "chameleon_t7_10k", "sipu_s1", "sipu_a3", "sipu_unbalance"]
)
def test_hierarchical_clusters_of_published_sets(name):
    rows = pd.read_parquet(f"{os.environ['PKNN_REFERENCE_DATA']}/research_only/{name}.parquet")[
        ["x0", "x1"]
    ]
    ours, theirs = (it(50, 15, copy=True).fit(rows) for it in (HDBSCAN, sklearn.cluster.HDBSCAN))
    assert ours.labels_.max() == theirs.labels_.max()
    # Only a row whose edges tie with a split may differ.
    is_held = ours.labels_ >= 0
    assert adjusted_rand_score(ours.labels_[is_held], theirs.labels_[is_held]) > 0.9999
    assert np.isclose(ours.probabilities_, theirs.probabilities_).mean() > 0.99


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda it: np.exp(-it)])
def test_predictions_are_scikit_learns(weights):
    classes = np.column_stack([X[:, 0].round() % 3, X[:, 1] > 3])
    for y in [classes, classes[:, 0]]:
        for queries in [None, NEW, X[:9]]:
            for ours in [KNeighborsRegressor, KNeighborsClassifier]:
                pair = [
                    it(4, weights=weights).fit(X, y)
                    for it in (ours, getattr(sklearn.neighbors, ours.__name__))
                ]
                assert_allclose(*(it.predict(queries) for it in pair), atol=1e-9)
            assert_allclose(*(np.hstack(it.predict_proba(queries)) for it in pair), atol=1e-9)
