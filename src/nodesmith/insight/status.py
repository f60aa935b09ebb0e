"""`nodesmith status`, once or for as long as it is watched."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any

from rich.console import Console
from rich.live import Live

from nodesmith.clock import Clock
from nodesmith.insight.dashboard import draw
from nodesmith.insight.leadership import read_leadership
from nodesmith.insight.overview import Overview, overview_of
from nodesmith.insight.reader import reading
from nodesmith.insight.screen import Page
from nodesmith.insight.snapshot import ClusterSnapshot
from nodesmith.kube.errors import ApiError
from nodesmith.kube.informer import Informer
from nodesmith.terminal import Target, print_json

REFRESH = 1
LOOKS_A_POLL = 5
POLL_TIMEOUT = 10
OUT_OF_DATE = "the cluster does not answer, so this may be out of date"


async def overviews(target: Target, clock: Clock) -> AsyncGenerator[Overview]:
    """The present one and then, for as long as the caller goes on, one a second."""
    async with reading(target, clock) as reader:
        await (survey := ClusterSnapshot(reader)).load()
        yield overview_of(survey)
        watches = [asyncio.create_task(informer.run()) for informer in survey.informers]
        try:
            while True:
                fresh = await _poll(survey)
                for _ in range(LOOKS_A_POLL):
                    await clock.sleep(REFRESH)
                    overview = overview_of(survey)
                    yield overview if fresh else replace(overview, notes=[OUT_OF_DATE, *overview.notes])
        finally:
            for watch in watches:
                watch.cancel()
            await asyncio.wait(watches)


async def _poll(survey: ClusterSnapshot) -> bool:
    """For what is not watched: the Leases, and any kind that the user may list but not watch."""
    lagging: list[Informer[Any]] = [informer for informer in survey.informers if not informer.following]
    try:
        async with asyncio.timeout(POLL_TIMEOUT):
            survey.leadership = await read_leadership(survey.reader)
            for informer in lagging:
                await informer.relist()
                informer.following = False
    except (ApiError, TimeoutError):
        return False
    return True


async def show_status(target: Target, clock: Clock, console: Console, *, watch: bool, as_json: bool) -> None:
    """A watch redraws a terminal. Anywhere else it prints again whenever something has changed."""
    redraw = watch and not as_json and console.is_terminal and not console.is_dumb_terminal
    shown = None
    async with contextlib.aclosing(overviews(target, clock)) as stream:
        with Live(console=console, auto_refresh=False) if redraw else contextlib.nullcontext() as live:
            async for overview in stream:
                if live:
                    draw(overview, page := Page(console))
                    live.update(page.text(), refresh=True)
                elif shown != (shown := overview.as_json()):
                    if as_json:
                        print_json(shown)
                    else:
                        draw(overview, page := Page(console))
                        if watch:
                            page.gap()
                        page.show()
                    console.file.flush()
                if not watch:
                    return
