"""What the user sees: a live table on a terminal, and a line for each change anywhere else."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from nodesmith.api import keys
from nodesmith.api.machine import Machine, Phase
from nodesmith.sandbox.fleet import Fleet, phase
from nodesmith.terminal import printable

GAP = 2
MAX_TROUBLES_SHOWN = 5
PHASE_STYLES: dict[str, str] = {Phase.RUNNING: "green", Phase.FAILED: "red", Phase.DELETING: "magenta"}

# Those after the first two are left out, from the right, until the table fits.
COLUMNS: dict[str, Callable[[Machine], str]] = {
    "MACHINE": lambda machine: machine.name,
    "PHASE": lambda machine: phase(machine).ljust(len(Phase.PROVISIONING)),  # so that columns do not jump
    "TYPE": lambda machine: machine.metadata.labels.get(keys.INSTANCE_TYPE_LABEL, ""),
    "ZONE": lambda machine: machine.metadata.labels.get(keys.ZONE_LABEL, ""),
    "NODE": lambda machine: machine.status.node_ref.name.partition(".")[0] if machine.status.node_ref else "",
}


class Display:
    """Shows the sandbox's progress. All text passes through `printable`, and none is read as markup."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._live: Live | None = None
        self._notes: set[str] = set()
        self._lines: list[str] = []

    def say(self, text: str = "", style: str = "") -> None:
        # Never wrapped by us, so that commands and paths can be copied.
        self._console.print(Text(printable(text), style), soft_wrap=True)

    def note(self, text: str) -> None:
        """Show a note, unless it has been shown before."""
        if text not in self._notes:
            self._notes.add(text)
            self.say(f"note: {text}", "yellow")

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Let `show` redraw in place during the block, if it can."""
        with contextlib.ExitStack() as stack:
            if self._console.is_terminal and not self._console.is_dumb_terminal:
                self._live = stack.enter_context(Live(console=self._console, auto_refresh=False))
            yield

    def show(self, fleet: Fleet) -> None:
        lines = [*map(_line, fleet.machines), *fleet.troubles(), _summary(fleet)]
        if lines == self._lines:
            return
        if self._live:
            self._live.update(_picture(fleet, self._console.width), refresh=True)
        else:
            shown = set(self._lines)
            for line in lines:
                if line not in shown:
                    self.say(line)
        self._lines = lines


def _summary(fleet: Fleet) -> str:
    return f"{fleet.running} of {len(fleet.machines)} Machines Running" if fleet.machines else "No Machines"


def _line(machine: Machine) -> str:
    return "  ".join(cell(machine) for cell in COLUMNS.values()).rstrip()


def _picture(fleet: Fleet, width: int) -> RenderableType:
    # Above the table, whose foot is cut off when it outgrows the terminal.
    troubles = [Text(printable(trouble), "red") for trouble in fleet.troubles()[:MAX_TROUBLES_SHOWN]]
    return Group(Text(_summary(fleet), "bold"), *troubles, _table(fleet, width))


def _table(fleet: Fleet, width: int) -> Table:
    cells = {title: [printable(cell(machine)) for machine in fleet.machines] for title, cell in COLUMNS.items()}
    while len(cells) > 2 and sum(max(map(len, [title, *cells[title]])) + GAP for title in cells) - GAP > width:
        cells.popitem()
    table = Table(box=None, padding=(0, GAP, 0, 0), pad_edge=False, header_style="dim")
    for title in cells:
        table.add_column(title, overflow="fold", no_wrap=title == "PHASE")
    for machine, (name, its_phase, *rest) in zip(fleet.machines, zip(*cells.values(), strict=True), strict=True):
        table.add_row(Text(name), Text(its_phase, PHASE_STYLES.get(phase(machine), "yellow")), *map(Text, rest))
    return table
