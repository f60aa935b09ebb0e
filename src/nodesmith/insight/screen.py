"""Laying text out. All of it passes through `printable`, and none is read as markup."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from textwrap import wrap

from rich.console import Console
from rich.text import Text

from nodesmith.insight.commands import Command
from nodesmith.terminal import printable

GAP = 2
WIDEST_PROSE = 100
UNITS = (("d", 86400), ("h", 3600), ("m", 60))

Part = str | tuple[str, str]  # text, and perhaps its style


def styled(*parts: Part) -> Text:
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((printable(text), style) for text, style in pairs))


class Page:
    """Collects a command's output as lines that fit the terminal's width.

    Commands alone may be longer, since a line break would spoil them for copying.
    """

    def __init__(self, console: Console) -> None:
        self.console = console
        self.lines: list[Text] = []

    def line(self, *parts: Part) -> None:
        self.lines.append(styled(*parts))

    def gap(self) -> None:
        if self.lines and self.lines[-1].plain:
            self.line()

    def heading(self, text: str, style: str = "bold") -> None:
        self.gap()
        self.prose(text, style=style)

    def prose(self, text: str, *lead: Part, style: str = "", hang: int = 0) -> None:
        """Add wrapped text, with later lines indented as far as the lead and `hang` more. Names are never split."""
        indent = styled(*lead).cell_len + hang
        width = max(min(self.console.width, WIDEST_PROSE) - indent, 20)
        rows = wrap(printable(text), width, break_long_words=False, break_on_hyphens=False) or [""]
        for number, row in enumerate(rows):
            self.line(*(lead if number == 0 else [" " * indent]), (row, style))

    def command(self, command: str, indent: int = 2) -> None:
        self.line(" " * indent, (command, "cyan"))

    def remedy(self, remedy: Command, indent: int = 2) -> None:
        """Show a command, and below it the way back."""
        self.command(remedy.text, indent)
        below = " " * (indent + 2)
        if remedy.irreversible:
            self.prose(f"This cannot be undone: {remedy.caution}.", below, style="yellow")
        elif remedy.undo:
            self.prose(f"To undo it, {remedy.caution}:" if remedy.caution else "To undo it:", below, style="dim")
            self.line(below, (remedy.undo, "dim"))

    def notes(self, notes: Iterable[str]) -> None:
        for number, note in enumerate(notes):
            if number == 0:
                self.gap()
            self.prose(note, ("note: ", "yellow"))

    def table(self, columns: Mapping[str, Sequence[Text]], expendable: Sequence[str]) -> None:
        """Add a table. Empty columns are left out, and then the expendable ones, in order, until the rest fit."""
        cells = {title: [Text(title, "dim"), *column] for title, column in columns.items() if any(column)}
        widths = {title: max(cell.cell_len for cell in column) + GAP for title, column in cells.items()}
        for title in expendable:
            if sum(widths.values()) - GAP > self.console.width:
                widths.pop(title, None)
        self.gap()
        for row in zip(*(cells[title] for title in widths), strict=True):
            parts: list[Text | str] = []
            for cell, width in zip(row, widths.values(), strict=True):
                parts += [cell, " " * (width - cell.cell_len)]
            line = Text.assemble(*parts)
            line.rstrip()
            self.lines.append(line)

    def text(self) -> Text:
        text, encoding = Text("\n").join(self.lines), self.console.encoding
        text.plain = text.plain.encode(encoding, "replace").decode(encoding)
        return text

    def show(self) -> None:
        self.console.print(self.text(), soft_wrap=True)


def age(since: datetime | None, now: datetime) -> str:
    if since is None:
        return ""
    seconds = max(int((now - since).total_seconds()), 0)
    return next((f"{seconds // length}{unit}" for unit, length in UNITS if seconds >= 2 * length), f"{seconds}s")
