"""Telling the user what an install is doing."""

import contextlib
from collections.abc import Iterator
from typing import Protocol


class Progress(Protocol):
    """Where the stages report. `Display` shows it on a terminal."""

    def say(self, line: str) -> None: ...

    def warn(self, line: str) -> None: ...

    def detail(self, line: str) -> None:
        """Say something at the debug level."""

    def plan(self, line: str) -> None:
        """Name one step that would be taken."""

    def doing(self, subject: str, state: str | None) -> None:
        """Say what is under way with one subject; None once nothing is."""


@contextlib.contextmanager
def busy(progress: Progress, subject: str, state: str) -> Iterator[None]:
    progress.doing(subject, state)
    try:
        yield
    finally:
        progress.doing(subject, None)
