"""Threads, signals, forks and exits."""

import os
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pknn

# It would take hours.
ENDLESS = "pknn.kmeans(pknn.random_points(20_000, 8), 50, max_iter=1_000_000, tol=0)"


def test_only_pyarrow_is_needed(python):
    script = """
        import sys
        sys.modules.update(dict.fromkeys(["numpy", "pandas", "polars", "scipy", "sklearn"]))
        import pknn
        print("pyarrow" in sys.modules, pknn.knn({"x": [1.0, 2.0]}, 1).to_arrow().num_rows)
    """
    assert python(script) == ["False", "2"]


def test_other_threads_run_and_ctrl_c_stops_a_call(python):
    script = f"""
        import os, signal, threading, pknn
        endless = {ENDLESS}
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            endless.to_arrow()
        except KeyboardInterrupt:
            print(pknn.random_points(3, 1).to_arrow().num_rows)
    """
    assert python(script) == ["3"]


def test_threads_share_a_context(xy):
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(
            lambda n: pknn.sql("SELECT * FROM lof(t)", t=xy[:n]).to_arrow().num_rows, range(50, 70)
        )
    assert list(counts) == list(range(50, 70))


def test_a_fork_works_before_the_first_call_and_raises_after_it(python):
    script = """
        import os, sys, pknn
        def in_fork():
            if os.fork() == 0:
                try:
                    print(pknn.random_points(3, 1).to_arrow().num_rows)
                except RuntimeError as error:
                    print("spawn" in str(error))
                sys.exit()
            assert os.wait()[1] == 0
        in_fork()
        kept = pknn.random_points(3, 1).to_arrow()
        in_fork()
    """
    assert python(script) == ["3", "True"]


def test_an_exit_in_the_middle_of_queries_is_clean(python, tmp_path):
    script = f"""
        import itertools, threading, time, numpy as np, pyarrow as pa, pknn
        ctx = pknn.Context(temp_dir={str(tmp_path)!r})
        batches = (pa.record_batch({{"x": np.zeros(100)}}) for _ in itertools.count())
        rows = pa.RecordBatchReader.from_batches(pa.schema({{"x": pa.float64()}}), batches)
        for result in [ctx.knn(rows, 1), {ENDLESS}]:
            threading.Thread(target=result.to_arrow, daemon=True).start()
        half_read = pa.RecordBatchReader.from_stream(ctx.knn(ctx.random_points(99_000, 2), 9))
        print(half_read.read_next_batch().num_rows > 0)
    """
    assert python(script) == ["True"] and not list(tmp_path.iterdir())


def test_a_terminal_shows_progress():
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", f"import pknn; {ENDLESS}.to_arrow()"], stderr=theirs
    ) as child:
        os.close(theirs)
        shown = b""
        while b"s iterate" not in shown:
            shown += os.read(ours, 1000)
        child.kill()
    os.close(ours)
    assert shown.startswith(b"\r[")
