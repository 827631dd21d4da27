import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def xy():
    """Enough rows for several batches."""
    return np.random.default_rng(0).normal(size=(20_000, 2))


@pytest.fixture
def frame(xy):
    """Neither its ids nor its index follow its order."""
    ids = np.random.default_rng(1).permutation(len(xy)) * 3
    return pd.DataFrame(
        {"id": ids, "x": xy[:, 0], "y": xy[:, 1]}, index=[f"r{it % 997}" for it in ids]
    )


@pytest.fixture
def python():
    """Runs a script in a new interpreter, which must end well and soon."""

    def run(script):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script)],
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return run
