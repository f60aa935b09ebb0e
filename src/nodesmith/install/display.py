"""Progress on a terminal: a line for each thing done and, where it can be redrawn, what is under way below."""

import sys
from enum import IntEnum

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from nodesmith.terminal import printable

SHOWN_AT_ONCE = 12


class Level(IntEnum):
    DEBUG, INFO, WARN, ERROR = range(4)


class Display:
    """Implements `Progress`. A plan goes to standard output, and all else to standard error."""

    def __init__(self, level: Level) -> None:
        self._level = level
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)
        self._states: dict[str, str] = {}
        self._spinner = Spinner("dots")
        self._live = Live(console=self._console, transient=True, get_renderable=self._table, redirect_stdout=False)

    def say(self, line: str) -> None:
        self._print(Level.INFO, line)

    def warn(self, line: str) -> None:
        self._print(Level.WARN, f"warning: {line}", "yellow")

    def detail(self, line: str) -> None:
        self._print(Level.DEBUG, line, "dim")

    def plan(self, line: str) -> None:
        sys.stdout.write(printable(line) + "\n")
        sys.stdout.flush()

    def doing(self, subject: str, state: str | None) -> None:
        changed = self._states.get(subject) != state
        # The drawing thread reads it, so it is replaced and never changed.
        states = self._states | {subject: state}
        self._states = {key: value for key, value in states.items() if value is not None}
        if self._console.is_interactive and self._level <= Level.INFO:
            if self._states:
                self._live.start()
            else:
                self._live.stop()
        elif state and changed:
            # A log shows a state by default only if it gives a cause, after a colon.
            self._print(Level.INFO if ": " in state else Level.DEBUG, f"{subject}: {state}")

    def close(self) -> None:
        self._live.stop()

    def _print(self, level: Level, line: str, style: str = "") -> None:
        if level >= self._level:
            self._console.print(Text(printable(line), style))

    def _table(self) -> Table:
        table, states = Table.grid(padding=(0, 1)), list(self._states.items())
        for subject, state in states[:SHOWN_AT_ONCE]:
            table.add_row(self._spinner, Text.assemble(printable(subject), " ", (printable(state), "dim")))
        if len(states) > SHOWN_AT_ONCE:
            table.add_row("", Text(f"and {len(states) - SHOWN_AT_ONCE} more"))
        return table
