"""`dirichlet` and `balance` beside scikit-learn's counterparts.

The variable PKNN names the program.
"""

import os
import subprocess
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import datasets
from sklearn.metrics import normalized_mutual_info_score
from sklearn.model_selection import StratifiedGroupKFold

Integers = NDArray[np.int64]
TRIALS = 40


def labels(column: str, calls: list[tuple[str, pd.DataFrame]]) -> list[Integers]:
    """The `column` of each call, in which {} stands for its rows."""
    with tempfile.TemporaryDirectory() as folder:
        statements = []
        for number, (call, rows) in enumerate(calls):
            rows.assign(id=np.arange(len(rows))).to_parquet(Path(folder) / f"{number}.parquet")
            source = call.format(f"'{number}.parquet'")
            statements.append(f"SELECT {column} FROM {source} ORDER BY id")
        command = [os.path.abspath(os.environ["PKNN"]), "--quiet", "--format", "csv"]
        command += ["-c", ";".join(statements)]
        output = subprocess.check_output(command, cwd=folder, text=True)
    return [np.array(table.split(), dtype=np.int64) for table in output.split(column)[1:]]


def grouped_classes(seed: int, groups: int, classes: int, are_pure: bool) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    group = np.repeat(np.arange(groups), random.integers(1, 21, groups))
    shares = 1 / np.arange(1, classes + 1)
    drawn = random.choice(classes, len(group), p=shares / shares.sum())
    return pd.DataFrame({"g": group, "y": drawn[group] if are_pure else drawn})


def unevenness(parts: Integers, classes: "pd.Series[int]") -> float:
    """What StratifiedGroupKFold minimises."""
    return float(pd.crosstab(parts, classes, normalize="columns").std(ddof=0).mean())


class Methods(unittest.TestCase):
    def test_dirichlet_matches_bayesian_gaussian_mixture_in_any_units(self) -> None:
        for name, least in [("wine", 0.66), ("breast_cancer", 0.36), ("iris", 0.7)]:
            rows, classes = getattr(datasets, f"load_{name}")(return_X_y=True)
            calls = []
            for seed in range(6):
                powers = np.random.default_rng(seed).uniform(-seed, seed, rows.shape[1])
                frame = pd.DataFrame(rows * 10**powers).add_prefix("x")
                calls.append((f"dirichlet({{}}, seed => {seed})", frame))
            found = labels("cluster_id", calls)
            scores = [normalized_mutual_info_score(classes, own) for own in found]
            self.assertGreaterEqual(min(scores), least, f"{name}: {scores}")

    def test_balance_is_as_even_as_stratified_group_k_fold(self) -> None:
        warnings.filterwarnings("ignore", "The least populated class")
        shapes = [(10, 2, True, 2), (40, 2, True, 5), (30, 4, False, 5), (100, 30, False, 4)]
        for groups, classes, are_pure, parts in shapes:
            frames = [grouped_classes(seed, groups, classes, are_pure) for seed in range(TRIALS)]
            call = f"balance({{}}, {parts}, features => 'y', block_by => 'g')"
            wins = 0
            for rows, ours in zip(
                frames, labels("part", [(call, it) for it in frames]), strict=True
            ):
                theirs = np.zeros_like(ours)
                folds = StratifiedGroupKFold(parts).split(rows, rows.y, rows.g)
                for part, (_, members) in enumerate(folds):
                    theirs[members] = part
                self.assertEqual(len(set(ours)), parts)
                wins += unevenness(ours, rows.y) <= unevenness(theirs, rows.y) + 1e-12
            self.assertGreaterEqual(wins, 0.9 * TRIALS, (groups, classes))
