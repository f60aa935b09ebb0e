"""Compute Engine's preemption notice."""

from datetime import datetime, timedelta

import aiohttp

from nodesmith.cloud.notice import Notice

SHUTDOWN_PERIOD = timedelta(seconds=30)  # the notice states no time


class GcpNotices:
    """Asks the instance's metadata server whether the instance has been preempted."""

    def __init__(self, http: aiohttp.ClientSession) -> None:
        self._http = http

    async def read(self, now: datetime) -> Notice | None:
        async with self._http.get(
            "/computeMetadata/v1/instance/preempted", headers={"Metadata-Flavor": "Google"}
        ) as reply:
            return Notice(now + SHUTDOWN_PERIOD) if (await reply.text()).strip() == "TRUE" else None
