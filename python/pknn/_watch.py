"""While a thread waits for pknn, it passes on notes and warnings, and shows progress."""

import atexit
import inspect
import logging
import shutil
import sys
import time
import warnings

from . import _native

DELAY_SECONDS = 1
BAR_WIDTH = 16

logger = logging.getLogger("pknn")
atexit.register(_native.stop_all)


class PknnWarning(UserWarning):
    """Something about a call that its user should know, such as how many rows were unusable."""

    __module__ = "pknn"


def callers_level() -> int:
    """That of the first frame outside this package, for the caller of this."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "pknn":
        frame, level = frame.f_back, level + 1
    return level


def is_watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


class Watch:
    """Call it at intervals, within `with`."""

    def __init__(self, session: _native.Session, shows_progress: bool) -> None:
        self.session, self.shows_progress = session, shows_progress
        self.started, self.width = time.monotonic(), 0

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        self.draw("")
        self.relay()

    def __call__(self) -> None:
        self.relay()
        seconds = time.monotonic() - self.started
        if self.shows_progress and seconds >= DELAY_SECONDS and is_watched():
            share, step = self.session.progress() or (0, "running")
            self.draw(f"[{'=' * int(share * BAR_WIDTH):{BAR_WIDTH}}] {seconds:.0f}s {step}")

    def relay(self) -> None:
        for is_warning, text in _native.take_notices():
            self.draw("")
            if is_warning:
                warnings.warn(text, PknnWarning, stacklevel=callers_level())
            else:
                logger.info("%s", text)

    def draw(self, line: str) -> None:
        if line or self.width:
            line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line:{self.width}}", end="" if line else "\r", file=sys.stderr, flush=True)
            self.width = len(line)
