"""The functions, their stubs, messages, the command, and the manual's examples."""

import inspect
import logging
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pknn
from pknn._stubs import stubs

CHECKOUT = Path(__file__).parents[2]
COMMAND = Path(sys.executable).with_name("pknn")


def test_every_sql_function_is_there_with_its_arguments():
    listed = pknn.pknn_functions().to_pandas()
    for name, arguments in listed.groupby("function_name")["argument"]:
        name = {"pknn": "knn", "pknn_join": "knn_join"}.get(name, name)
        function = getattr(pknn, name)
        parameters = [it for it in inspect.signature(function).parameters if it != "values"]
        assert parameters == arguments.dropna().tolist()
        assert function.__doc__ == getattr(pknn.Context, name).__doc__ and name in pknn.__all__


def test_the_stubs_are_current():
    assert (CHECKOUT / "python/pknn/__init__.pyi").read_text() == stubs()


def test_errors_have_the_commands_message():
    done = subprocess.run(
        [COMMAND, "-c", "SELECT * FROM pknn('none.csv', 0)"], capture_output=True, text=True
    )
    with pytest.raises(pknn.Error) as raised:
        pknn.knn("none.csv", 0)
    assert (done.returncode, done.stderr) == (1, f"error: {raised.value}\n")
    with pytest.raises(TypeError, match="knn.*'neighbours'"):
        pknn.knn("none.csv", neighbours=1)
    for settings in [{"threads": 0}, {"memory_limit": "lots"}, {"workers": ["no url"]}]:
        with pytest.raises(pknn.Error, match="threads|memory_limit|worker 1"):
            pknn.Context(**settings)


def test_warnings_point_at_the_caller_and_notes_are_logged(caplog):
    with caplog.at_level(logging.INFO, "pknn"), pytest.warns(pknn.PknnWarning) as warned:
        pknn.knn({"lon": [1.0, 2.0, np.nan], "lat": [0.0, 0.0, 0.0]}, 1).to_arrow()
    assert [it.filename for it in warned] == [__file__] and "in metres" in caplog.text


def test_workers_give_the_same_result(xy, tmp_path):
    (token := tmp_path / "token").write_text("a-token-for-this-test")
    flags = ["worker", "--listen", "127.0.0.1:0", "--token-file", token]
    with subprocess.Popen([COMMAND, *flags], stderr=subprocess.PIPE, text=True) as worker:
        try:
            ctx = pknn.Context(workers=[worker.stderr.readline().split()[-1]], token_file=token)
            assert ctx.lof(xy).to_arrow().equals(pknn.lof(xy).to_arrow())
        finally:
            worker.terminate()


def test_the_examples_run(tmp_path, monkeypatch):
    shutil.copytree(CHECKOUT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    for page in ["README.md", "docs/python.md"]:
        blocks = re.findall(r"```python\n(.*?)```", (CHECKOUT / page).read_text(), re.S)
        assert blocks
        exec("".join(blocks), {})
    runpy.run_path(str(CHECKOUT / "examples/settlements.py"), run_name="__main__")
    assert (tmp_path / "settlements.png").stat().st_size > 10_000
