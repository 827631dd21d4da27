"""Holes, categories, silhouettes and likelihoods, beside scikit-learn and SciPy."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.impute import SimpleImputer
from sklearn.metrics import silhouette_samples
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import pknn


def test_a_medical_table_with_holes_and_a_category_is_scored_whole():
    frame, random = load_breast_cancer(as_frame=True).data, np.random.default_rng(0)
    frame = frame.mask(random.random(frame.shape) < 0.05)
    numbers = make_pipeline(SimpleImputer(), StandardScaler()).fit_transform(frame)
    frame["ward"] = random.choice(list("abcd"), len(frame))
    wards = OneHotEncoder(sparse_output=False).fit_transform(frame[["ward"]]) / 2**0.5
    expected = -LocalOutlierFactor(20).fit(np.hstack([numbers, wards])).negative_outlier_factor_
    found = pknn.lof(frame, 20, missing="mean", categorical=["ward"], standardize=True)
    assert_allclose(found.to_pandas()["lof"], expected, rtol=1e-8)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_silhouettes(metric):
    wine = load_wine(as_frame=True)
    found = pknn.silhouette(wine.frame, "target", metric=metric).to_pandas()["silhouette"]
    assert_allclose(found, silhouette_samples(wine.data, wine.target, metric=metric), atol=1e-9)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("covariance", ["full", "diagonal", "spherical"])
def test_a_mixtures_log_likelihood_is_in_the_features_units(covariance, standardize):
    frame = load_wine(as_frame=True).data.iloc[:, :3]
    arguments = {"covariance": covariance, "standardize": standardize}
    logs = []
    for it in pknn.dirichlet_fit(frame, **arguments).to_pandas().itertuples():
        matrix = it.covariance.reshape(3, 3) if covariance == "full" else np.eye(3) * it.covariance
        if standardize:
            matrix = matrix * np.outer(it.feature_deviations, it.feature_deviations)
        logs.append(np.log(it.weight) + multivariate_normal(it.center, matrix).logpdf(frame))
    found = pknn.dirichlet(frame, log_likelihood=True, **arguments).to_pandas()
    assert_allclose(found["log_likelihood"], logsumexp(logs, axis=0))


def test_a_documents_log_likelihood():
    texts = pd.DataFrame(
        {"body": ["oil gas oil", "gas oil price", "wheat corn", "corn price corn"] * 3}
    )
    model = pknn.lda_fit(texts, 2, min_df=1, max_df=1.0).to_pandas()
    topics = model.pivot(index="term", columns="topic_id", values="weight")
    for it in pknn.lda(texts, model=model, log_likelihood=True).to_pandas().itertuples():
        chances = topics.loc[it.body.split()].to_numpy() @ it.topic_weights
        assert_allclose(it.log_likelihood, np.log(chances).sum())


def test_copy_keeps_the_metadata_that_still_holds(tmp_path):
    label = {"names": ["cat", "dog"], "_type": "ClassLabel"}
    features = {"label": label, "dropped": {"dtype": "int64", "_type": "Value"}}
    table = pa.table({"x": [0.0, 1.0, 5.0], "label": [0, 1, 1], "dropped": [1, 2, 3]})
    metadata = {"huggingface": json.dumps({"info": {"features": features}}), "licence": "CC0"}
    source, target = tmp_path / "in.parquet", tmp_path / "out.parquet"
    pq.write_table(
        table.replace_schema_metadata(metadata | {"org.apache.spark.version": "4"}), source
    )
    columns = "label AS kind, CAST(label AS TEXT) AS spelt, lof"
    pknn.sql(f"COPY (SELECT {columns} FROM lof('{source}', 1, features => 'x')) TO '{target}'")
    schema = pq.read_schema(target)
    assert set(schema.metadata) == {b"huggingface", b"licence"}
    assert json.loads(schema.metadata[b"huggingface"]) == {"info": {"features": {"kind": label}}}
    assert not schema.field("kind").metadata


def test_a_column_called_0_can_be_named():
    frame = pd.DataFrame([[0.0, 9.0], [3.0, 1.0]])
    assert pknn.knn(frame, 1, features=0).to_pandas()["distance"].tolist() == [3, 3]


def test_a_far_numpy_date_stays_itself():
    found = pknn.sql("SELECT CAST($day AS TEXT)", day=np.datetime64("9999-12-31"))
    assert found.to_arrow()[0][0].as_py().startswith("9999-12-31")
