#!/usr/bin/env python3
"""One peer of text.py. Prints its seconds without start-up, and then its answer as JSON."""

import json
import os
import sys
import time
import warnings

import pyarrow.parquet as pq
import tomotopy
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer


def kmeans(path: str, seed: int) -> object:
    """Each article's id and cluster."""
    table = pq.read_table(path, columns=["id", "body"]).drop_null()
    vectors = TfidfVectorizer(ngram_range=(1, 2), min_df=3).fit_transform(table["body"].to_pylist())
    clusters = KMeans(88, n_init=1, max_iter=100, random_state=seed).fit_predict(vectors)
    return list(zip(table["id"].to_pylist(), clusters.tolist(), strict=True))


def lda(path: str, seed: int) -> object:
    """Each topic's number, and each of its terms with its weight."""
    model = tomotopy.LDAModel(k=10, alpha=0.1, eta=0.02, seed=seed)
    model.optim_interval = 0
    for tokens in pq.read_table(path)["tokens"].to_pylist():
        model.add_doc(tokens)
    model.train(40, workers=len(os.sched_getaffinity(0)))
    terms = list(model.used_vocabs)
    return [
        (topic, term, weight)
        for topic in range(model.k)
        for term, weight in zip(terms, model.get_topic_word_dist(topic).tolist(), strict=True)
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peer = {"kmeans": kmeans, "lda": lda}[sys.argv[1]]
    started = time.perf_counter()
    answer = peer(sys.argv[2], int(sys.argv[3]))
    print(f"{time.perf_counter() - started},{json.dumps(answer)}")
