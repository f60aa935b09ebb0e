"""Draws rollouts, holds and fallbacks, for `status` and `why` alike."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from nodesmith.api.holds import HOLD_ANNOTATION
from nodesmith.api.policy import FALLBACKS_RETURNED
from nodesmith.api.reasons import ReturnReason, RolloutReason
from nodesmith.api.record import Substitute
from nodesmith.insight.blocker import Blocker
from nodesmith.insight.commands import Command
from nodesmith.insight.holds import HoldRow
from nodesmith.insight.progress import FallbackRow, Progress
from nodesmith.insight.screen import Page, age
from nodesmith.kube.meta import timestamp
from nodesmith.specs.fallback import describe
from nodesmith.wording import first_few


def draw_progress(page: Page, progress: Progress, now: datetime, waits: Iterable[Blocker]) -> None:
    """Draw a policy's state and counts, and those of its `waits` that are not shown elsewhere."""
    condition = progress.up_to_date
    reason = condition.reason if condition else "not reported"
    if progress.stale:
        state, style = f"status out of date, last {reason}" if condition else reason, "bold yellow"
    elif progress.awaits_machines:
        state, style = "nothing outdated", "bold yellow"
    elif condition and condition.status == "True":
        state, style = reason, "bold green"
    else:
        state, style = reason, "bold red" if condition and condition.troubled else "bold yellow"
    page.heading(", ".join([f"Rollout {progress.policy.name}: {state}", *_pace(progress, now)]), style)
    if progress.stale:
        page.prose(progress.stale, "  ")
    if counts := _counts(progress):
        page.prose(counts, "  ")
    if reason != RolloutReason.HALTED:
        for message in progress.halts.values():
            page.prose(message, ("  Halted: ", "red"))
    for wait in waits:
        _draw_wait(page, wait)
    backing_off = progress.returns is not None and progress.returns.reason == ReturnReason.BACKING_OFF
    for name, backoff in progress.backoffs.items() if backing_off else ():
        if backoff.next_try and backoff.next_try > now:
            page.prose(f"{name} will try to return from its fallback again in {age(now, backoff.next_try)}", "  ")


def draw_holds(page: Page, rows: Sequence[HoldRow], now: datetime, commands: Collection[Command] = ()) -> None:
    """Draw each hold, with the command that removes it if that is among `commands`."""
    if rows:
        page.heading("Holds")
    for row in rows:
        page.prose(f"{row.machine}: {_described(row, now)}", "  ", hang=2)
        if row.release in commands:
            page.remedy(row.release, indent=4)


def draw_fallbacks(page: Page, rows: Sequence[FallbackRow], now: datetime) -> None:
    """Draw the Machines on a fallback, by what they got."""
    groups: dict[Substitute, list[str]] = defaultdict(list)
    for row in rows:
        groups[row.got].append(f"{row.machine} ({age(row.since, now)})" if row.since else row.machine)
    if groups:
        page.heading("On a fallback")
    for got, machines in groups.items():
        page.prose(f"{describe(got)}: {first_few(machines)}", "  ", hang=2)


def _pace(progress: Progress, now: datetime) -> list[str]:
    status, parts = progress.policy.status, []
    if status.updated is not None:
        parts.append(f"{status.updated} of {status.replicas} {'available' if progress.awaits_machines else 'updated'}")
    if progress.started:
        parts.append(f"began {age(progress.started, now)} ago")
    if progress.paused and not (progress.up_to_date and progress.up_to_date.reason == RolloutReason.PAUSED):
        parts.append("paused")
    return parts


def _counts(progress: Progress) -> str:
    status = progress.policy.status
    if not status.outdated:
        return ""
    parts = [f"{count} {word}" for word, count in (("kept", status.kept), ("held", status.held)) if count]
    return f"{status.outdated} outdated" + (f", of which {' and '.join(parts)}" if parts else "")


def _draw_wait(page: Page, wait: Blocker) -> None:
    about_returns = wait.condition == FALLBACKS_RETURNED
    page.prose(f"Return from a fallback: {wait.reason}: {wait.message}" if about_returns else wait.message, "  ")
    if wait.advice:
        page.prose(wait.advice, "  ")
    for remedy in wait.remedies:
        page.remedy(remedy, indent=4)


def _described(row: HoldRow, now: datetime) -> str:
    hold = row.hold
    parts = ["on the Machine" if hold.kind == "Machine" else f"on {hold.kind} {hold.name}"]
    if hold.key != HOLD_ANNOTATION:
        parts.append(f"by {hold.key}")
    parts.append(f"for {age(row.since, now)}" if row.since else "age unknown")
    if hold.until:
        parts.append(f"ends in {age(now, hold.until)} ({timestamp(hold.until)})")
    else:
        parts.append("no end" if hold.understood else 'no end, as its value is neither "true" nor a time')
    return ", ".join(parts)
