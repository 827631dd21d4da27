#!/usr/bin/env python3
"""Run the four Reuters jobs from raw text, score clusters, and run k-means and LDA beside peers.

usage: text.py REUTERS [runs|quality|kmeans|lda ...]

REUTERS is Reuters-21578 as Parquet, with the columns id, topics (a list) and body.
"""

import json
import statistics
import sys
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from measure import BENCHES, Measured, measure_peer, median, run_csv, sql_text, workload
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import normalized_mutual_info_score
from workloads import WORKLOADS, true_topics

SEEDS = range(5)
PAPER_TERMS = "text => 'body', ngrams => [1, 2], min_df => 4"
QUALITY_TERMS = "text => 'body', ngrams => [1, 2], min_df => 3"
# The paper and scikit-learn do not cluster by cosine, and the paper keeps the commonest terms.
FLAT = "metric => 'euclidean'"
ALL_TERMS = "max_df => 1.0"
# A found topic within this total variation of a planted one has recovered it.
RECOVERED = 0.1
Row = Sequence[str]


def run_peer(job: str, path: str, seed: int) -> tuple[Measured, list[Row]]:
    done = measure_peer([sys.executable, BENCHES / "text_peer.py", job, path, str(seed)])
    return done, json.loads(done.output)


@cache
def single_topics(reuters: str) -> dict[int, str]:
    """Of the articles that have exactly one."""
    sql = f"SELECT id, topics[1] FROM {sql_text(reuters)} WHERE cardinality(topics) = 1"
    _, rows = run_csv(sql)
    return {int(article): topic for article, topic in rows}


def nmi(reuters: str, labels: Iterable[Row]) -> float:
    topics = single_topics(reuters)
    pairs = [(topics.get(int(article)), label) for article, label in labels if label != ""]
    scored = [pair for pair in pairs if pair[0] is not None]
    return float(normalized_mutual_info_score(*zip(*scored, strict=True)))


def span(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return f"{ordered[0]:.3f} to {ordered[-1]:.3f}"


def runs(reuters: str) -> None:
    vectors = f"vectorize({sql_text(reuters)}, {PAPER_TERMS})"
    vocabulary = f"vectorize_fit({sql_text(reuters)}, {PAPER_TERMS})"
    _, [[terms]] = run_csv(f"SELECT count(*) FROM {vocabulary}")
    print(f"| Job, on {terms} terms | Seconds | MiB | Clusters | NMI |\n|---|--:|--:|--:|--:|")
    for name, label, call in [
        ("k-means, 100 iterations", "cluster_id", f"kmeans({vectors}, 88, {FLAT}, max_iter => 100"),
        (
            "Fuzzy, 25 iterations",
            "cluster_id",
            f"fuzzy_kmeans({vectors}, 44, {FLAT}, max_iter => 25",
        ),
        ("Dirichlet, 40 iterations", "cluster_id", f"dirichlet({vectors}, max_iter => 40"),
        (
            "LDA, 40 iterations",
            "topic_id",
            f"lda({sql_text(reuters)}, 10, {PAPER_TERMS}, {ALL_TERMS}, max_iter => 40",
        ),
    ]:
        results = [run_csv(f"SELECT id, {label} FROM {call}, tol => 0)") for _ in range(3)]
        seconds, labels = median([done for done, _ in results]).seconds, results[0][1]
        peak = max(done.peak_mib for done, _ in results)
        clusters = len({label for _, label in labels if label})
        print(f"| {name} | {seconds:.1f} | {peak:.0f} | {clusters} | {nmi(reuters, labels):.3f} |")


def quality(reuters: str) -> None:
    vectors = f"vectorize({sql_text(reuters)}, {QUALITY_TERMS})"
    words = "text => 'body', stop_words => 'english', min_df => 3"
    print("| Function | Clusters | NMI |\n|---|--:|--:|")
    for label, call in [
        ("cluster_id", f"kmeans({vectors}, 88"),
        ("cluster_id", f"fuzzy_kmeans({vectors}, 44"),
        ("cluster_id", f"dirichlet({vectors}"),
        ("topic_id", f"lda({sql_text(reuters)}, 10, {words}"),
    ]:
        each = [run_csv(f"SELECT id, {label} FROM {call}, seed => {seed})")[1] for seed in SEEDS]
        counts = [len({label for _, label in labels if label}) for labels in each]
        scores = span(nmi(reuters, labels) for labels in each)
        print(f"| `{call.split('(')[0]}` | {min(counts)} to {max(counts)} | {scores} |")


def compare(results: dict[str, list[tuple[Measured, float]]], score: str) -> None:
    print(f"| Program | Seconds | Times pknn's | MiB | {score} | Its mean |")
    print("|---|--:|--:|--:|--:|--:|")
    ours = median([done for done, _ in results["pknn"]])
    for name, each in results.items():
        middle, scores = median([done for done, _ in each]), [score for _, score in each]
        times = (
            f"{middle.seconds:.2f} | {middle.seconds / ours.seconds:.1f} | {middle.peak_mib:.0f}"
        )
        print(f"| {name} | {times} | {span(scores)} | {statistics.mean(scores):.3f} |")


def kmeans(reuters: str) -> None:
    sql = f"SELECT id, cluster_id FROM kmeans(vectorize({sql_text(reuters)}, {QUALITY_TERMS}), 88"
    results: dict[str, list[tuple[Measured, float]]] = {"pknn": [], "scikit-learn": []}
    for seed in SEEDS:
        both = [run_csv(f"{sql}, {FLAT}, seed => {seed})"), run_peer("kmeans", reuters, seed)]
        for each, (done, labels) in zip(results.values(), both, strict=True):
            each.append((done, nmi(reuters, labels)))
    compare(results, "NMI")


def variations(weights: Iterable[Row]) -> list[float]:
    """From each planted topic to the found one that the best pairing gives it."""
    planted = true_topics(np.random.default_rng(WORKLOADS["documents"][0]))
    found = np.zeros_like(planted)
    for topic, term, weight in weights:
        found[int(topic), int(term.removeprefix("w"))] = float(weight)
    apart = np.abs(planted[:, None] - found[None]).sum(axis=2) / 2
    return list(apart[linear_sum_assignment(apart)])


def lda(_: str) -> None:
    path = str(workload("documents"))
    call = f"lda_fit({sql_text(path)}, 10, alpha => 0.1, eta => 0.02, max_df => 1.0"
    sql = f"SELECT topic_id, term, weight FROM {call}"
    results: dict[str, list[tuple[Measured, float]]] = {"pknn": [], "tomotopy": []}
    for seed in SEEDS:
        both = [run_csv(f"{sql}, seed => {seed})"), run_peer("lda", path, seed)]
        for each, (done, weights) in zip(results.values(), both, strict=True):
            each.append((done, statistics.mean(variations(weights))))
    compare(results, "Total variation")
    best = variations(run_csv(f"{sql}, restarts => 10)")[1])
    recovered = sum(variation < RECOVERED for variation in best)
    print(f"\nWith 10 restarts, {recovered} topics are recovered, within {span(best)}.")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    parts = {part.__name__: part for part in [runs, quality, kmeans, lda]}
    for name in sys.argv[2:] or parts:
        parts[name](sys.argv[1])
        print(flush=True)
