"""Maintenance windows. They follow the zone's wall clock, so one may be an hour shorter or longer when that changes."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from nodesmith.api.policy import DAYS, Window

DAY = timedelta(days=1)
LARGEST_CLOCK_CHANGE = 7200
CLOSE_WATCH = 60


def next_opening(windows: Sequence[Window], zone: str, now: datetime) -> datetime | None:
    """Return when the next window opens, or None if replacements may start now.

    The time is by the zone's wall clock, and so has no zone itself.
    """
    wall = _wall(zone, now)
    openings = []
    for window in windows:
        for offset in range(-1, 8):  # yesterday's may still be open
            day = wall.date() + offset * DAY
            if window.days and DAYS[day.weekday()] not in window.days:
                continue
            start = datetime.combine(day, time.fromisoformat(window.start))
            end = datetime.combine(day, time.fromisoformat(window.end))
            if end <= start:
                end += DAY
            if start <= wall < end:
                return None
            if start > wall:
                openings.append(start)
    return min(openings, default=None)


def seconds_to_look_again(opening: datetime, zone: str, now: datetime) -> float:
    """Return how long to wait for the opening. It is never much too long, even if the clocks go forward meanwhile."""
    left = (opening - _wall(zone, now)).total_seconds()
    return max(left - LARGEST_CLOCK_CHANGE, min(left, CLOSE_WATCH))


def _wall(zone: str, now: datetime) -> datetime:
    return now.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
