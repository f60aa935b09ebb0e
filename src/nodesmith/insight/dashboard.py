"""Drawing the overview."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from textwrap import shorten
from typing import NamedTuple

from rich.text import Text

from nodesmith.api.machine import Phase
from nodesmith.insight.blocker import Blocker
from nodesmith.insight.overview import MachineRow, Overview, SetRow, capacity_of
from nodesmith.insight.screen import Page, Part, age, styled
from nodesmith.kube.lease import LEASES
from nodesmith.wording import counted

BAR_WIDTH = 12
MOST_CAUSES = 6
MOST_MACHINES = 30
LONGEST_MESSAGE = 230


class Mark(NamedTuple):
    """Each has a glyph of its own, so that a bar can be read without colour."""

    word: str
    glyph: str
    plain_glyph: str
    style: str


READY = Mark("ready", "█", "#", "green")
COMING = Mark("starting", "▒", "+", "yellow")
STUCK = Mark("stuck", "!", "!", "bold red")
LEAVING = Mark("deleting", "░", "-", "magenta")
MISSING = Mark("not made", "·", ".", "dim")
MARKS = (READY, COMING, STUCK, LEAVING, MISSING)


def draw(overview: Overview, page: Page) -> None:
    machines = overview.machines
    ready = sum(machine.ready for machine in machines)
    summary = [f"{ready} of {counted(len(machines), 'Machine')} ready", *_sizes(capacity_of(machines))]
    page.prose(f"{overview.target.namespace}: {', '.join(summary)}", style="bold")
    if overview.leader:
        page.prose(overview.leader, ("Leader: ", "dim"))
    if zones := _zones(machines):
        page.prose(zones, ("Ready by zone: ", "dim"))
    _draw_causes(overview, page, overview.stuck)
    _draw_causes(overview, page, [blocker for blocker in overview.blockers if not blocker.stuck])
    if overview.sets:
        _draw_sets(overview.sets, page)
    page.notes(overview.notes)  # above the long table, whose foot a watch may cut off
    if machines:
        _draw_machines(overview, page)


def _draw_causes(overview: Overview, page: Page, blockers: Iterable[Blocker]) -> None:
    groups: dict[tuple[str, str], list[Blocker]] = defaultdict(list)
    for blocker in blockers:
        groups[blocker.kind, blocker.reason].append(blocker)
    for first, *rest in list(groups.values())[:MOST_CAUSES]:
        more = f" and {len(rest)} more" if rest else ""
        lasted = f", for {age(first.since, overview.now)}" if first.since else ""
        page.gap()
        lead = (f"{first.reason}: ", "bold red" if first.stuck else "bold yellow")
        page.prose(f"{first.kind} {first.name}{more}{lasted}", lead)
        page.prose(shorten(first.message, LONGEST_MESSAGE, placeholder=" ..."), "  ")
        if first.kind == LEASES.kind:
            page.prose(first.advice, "  ")
            page.remedy(first.remedies[0])
        elif first.stuck:
            name = first.name if first.kind == "Machine" else f"{first.kind.lower()}/{first.name}"
            page.command(overview.target.command("nodesmith", "why", name))
    if len(groups) > MOST_CAUSES:
        page.line(f"and {len(groups) - MOST_CAUSES} more causes; -o json has all")


def _draw_sets(sets: Sequence[SetRow], page: Page) -> None:
    plain = page.console.options.ascii_only
    rows = sorted(sets, key=lambda row: not any(machine.stuck for machine in row.machines))
    counts = [_counts(row) for row in rows]
    sizes = [capacity_of(row.machines) for row in rows]
    columns = {
        "SET": [styled(row.name) for row in rows],
        "READY": [styled(f"{row.ready}/{row.replicas}") for row in rows],
        "PHASES": [bar(each, plain=plain) for each in counts],
        "ZONE": [_common((machine.zone for machine in row.machines), "zone") for row in rows],
        "TYPE": [_common((machine.type for machine in row.machines), "type") for row in rows],
        "CPU": [styled(str(size["cpu"] or "")) for size in sizes],
        "MEMORY": [styled(_gibibytes(size["memory"])) for size in sizes],
        "GPU": [styled(str(size["gpu"] or "")) for size in sizes],
    }
    page.table(columns, ("MEMORY", "GPU", "TYPE", "CPU", "ZONE"))
    legend: list[Part] = []
    for mark in MARKS:
        if any(each[mark] for each in counts):
            legend += [(mark.plain_glyph if plain else mark.glyph, mark.style), (f" {mark.word}  ", "dim")]
    page.line(*legend)
    page.lines[-1].rstrip()


def _draw_machines(overview: Overview, page: Page) -> None:
    rows = sorted(overview.machines, key=lambda row: (not row.stuck, row.ready))[:MOST_MACHINES]
    columns = {
        "MACHINE": [styled(row.name) for row in rows],
        "PHASE": [styled((row.phase or "New", _mark(row).style)) for row in rows],
        "WAITS FOR": [styled(row.blocker.reason if row.blocker else "") for row in rows],
        "AGE": [styled(age(row.created, overview.now)) for row in rows],
        "ZONE": [styled(row.zone) for row in rows],
        "TYPE": [styled(row.type) for row in rows],
        "NODE": [styled(row.node.partition(".")[0]) for row in rows],
    }
    page.table(columns, ("TYPE", "NODE", "ZONE", "AGE", "WAITS FOR"))
    if rest := len(overview.machines) - len(rows):
        page.line((f"and {rest} more; -o json has all", "dim"))


def bar(counts: Counter[Mark], *, plain: bool = False) -> Text:
    """In proportion. However few are in a state, it gets a cell."""
    total = counts.total()
    cells = {mark: max(counts[mark] * BAR_WIDTH // total, 1) for mark in MARKS if counts[mark]}
    if cells:
        cells[max(cells, key=counts.__getitem__)] += BAR_WIDTH - sum(cells.values())
    return styled(*(((mark.plain_glyph if plain else mark.glyph) * n, mark.style) for mark, n in cells.items()))


def _counts(row: SetRow) -> Counter[Mark]:
    counts = Counter(map(_mark, row.machines))
    counts[MISSING] = max(row.replicas - sum(machine.phase != Phase.DELETING for machine in row.machines), 0)
    return counts


def _mark(row: MachineRow) -> Mark:
    return STUCK if row.stuck else READY if row.ready else LEAVING if row.phase == Phase.DELETING else COMING


def _common(values: Iterable[str], noun: str) -> Text:
    distinct = set(values) - {""}
    return styled(counted(len(distinct), noun) if len(distinct) > 1 else "".join(distinct))


def _zones(machines: Sequence[MachineRow]) -> str:
    ready = Counter(machine.zone for machine in machines if machine.ready)
    return ", ".join(f"{zone} {ready[zone]}" for zone in sorted({machine.zone for machine in machines} - {""}))


def _sizes(capacity: Counter[str]) -> list[str]:
    cpus, gpus = (counted(capacity[name], name.upper()) if capacity[name] else "" for name in ("cpu", "gpu"))
    return list(filter(None, (cpus, _gibibytes(capacity["memory"]), gpus)))


def _gibibytes(size: int) -> str:
    return f"{size / 2**30:.0f} GiB" if size else ""
