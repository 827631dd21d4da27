"""The shell, the progress bar and long results, on a pseudo-terminal."""

import os
import pty
import select
import subprocess
import tempfile
import termios
import time
import unittest
from pathlib import Path

CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"
PROMPT = "pknn> "


class Terminal(unittest.TestCase):
    def setUp(self) -> None:
        home = tempfile.TemporaryDirectory()
        self.addCleanup(home.cleanup)
        self.home = Path(home.name)

    def start(self) -> None:
        self.terminal, far_end = pty.openpty()
        termios.tcsetwinsize(self.terminal, (40, 200))
        self.process = subprocess.Popen(
            ["setsid", "--ctty", os.environ["PKNN"], "--threads=2", f"--temp-dir={self.home}"],
            stdin=far_end,
            stdout=far_end,
            stderr=far_end,
            env=os.environ | {"HOME": str(self.home), "TERM": "xterm"},
        )
        os.close(far_end)
        self.addCleanup(os.close, self.terminal)
        self.addCleanup(self.process.wait)
        self.addCleanup(self.process.kill)
        self.type("", PROMPT)

    def type(self, keys: str, *expected: str) -> None:
        """Waits until the `expected` texts have appeared in turn."""
        os.write(self.terminal, keys.encode())
        seen, deadline = b"", time.monotonic() + 60
        for text in expected:
            while text.encode() not in seen:
                self.assertLess(time.monotonic(), deadline, f"{text}: {seen!r}")
                if select.select([self.terminal], [], [], 1)[0]:
                    seen += os.read(self.terminal, 65536)
            seen = seen.split(text.encode(), 1)[1]

    def test_statements_span_lines_and_come_back_from_history(self) -> None:
        self.start()
        self.type("SELECT ';' AS a,\r6 * 7 AS b;\r", "| ; | 42 |", PROMPT)
        self.type("SELECT nothing;\r", "error: ", PROMPT)
        self.type("SELECT * FROM range(12345);\r", "50 of 12,345 rows", PROMPT)
        self.type(CTRL_D)
        self.assertEqual(self.process.wait(60), 0)
        self.start()
        self.type(f"{UP * 3}\r", "| ; | 42 |")

    def test_completion_and_help(self) -> None:
        self.start()
        self.type("SELECT count(*) FROM random_p\t7, 2, clu\t0);\r", "| 7 ", PROMPT)
        self.type("\\h dbscan\r", "min_samples", PROMPT)

    def test_progress_shows_and_ctrl_c_cancels_only_the_query(self) -> None:
        self.start()
        self.type("SELECT max(lof) FROM lof(random_points(2e9, 2));\r", "scan: ", "rows, ", "left")
        self.type(CTRL_C, "cancelled", PROMPT)
        self.type("SELECT 6 * 7;\r", "| 42 ")
