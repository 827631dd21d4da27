"""The interactive shell, on a terminal of its own."""

import os
import pty
import select
import subprocess
import sys

import pytest

PATIENCE_SECONDS = 60


@pytest.fixture
def answer(tmp_path):
    (tmp_path / "towns.csv").write_text("id,longitude,latitude,Head Count\n1,0,0,5\n2,1,1,7\n")
    (tmp_path / "job.sql").write_text("SELECT 'ran ' || $N;\n\nSELECT error('stop');")
    ours, theirs = pty.openpty()
    environment = os.environ | {"HOME": str(tmp_path), "TERM": "xterm"}
    shell = subprocess.Popen(
        [sys.executable, "-m", "pknn"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=tmp_path,
        env=environment,
    )

    def read_past(*texts):
        seen = ""
        for text in texts:
            while text not in seen:
                assert select.select([ours], [], [], PATIENCE_SECONDS)[0], (text, seen)
                seen += os.read(ours, 4096).decode()
            seen = seen.partition(text)[2]

    def answer(typed, *expected):
        """Fails unless these texts follow, and then a prompt."""
        os.write(ours, f"{typed}\r".encode())
        read_past(*expected, "pknn> ")

    read_past("pknn> ")
    yield answer
    shell.kill()
    shell.wait()
    os.close(ours)
    os.close(theirs)


def test_commands(answer):
    answer("\\d towns.csv", "Head Count", "Int64")
    answer("\\set N 41", "\n")
    answer("\\set", "N=41")
    answer("\\timing", "Timing is on")
    answer("\\i job.sql", "ran 41", "Time: ", "error: job.sql:3: stop")
    answer("\\set DAY 20260201", "\n")
    answer("SELECT $DAY::DATE;", "2026-02-01")
    answer("\\h vector_avg", "axis by axis")
    answer("\\h sqrt", "square root")
    answer("\\x", "is no command")


def test_columns_are_completed(answer):
    answer("SELECT sum(id) * 111 FROM 'towns.csv' WHERE he\t > 5;", "222")
    answer("SELECT max(distance) * 333 FROM pknn('towns.csv', 1, features => ['lat\t]);", "333.0")
