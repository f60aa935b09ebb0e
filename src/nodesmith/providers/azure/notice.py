"""Reading a spot VM's eviction notice from Azure's scheduled events."""

from datetime import datetime
from email.utils import parsedate_to_datetime

import aiohttp
import msgspec

from nodesmith.cloud.notice import Notice

NEWER, OLDER = "2024-07-09", "2020-07-01"  # only the newer gives rebalance recommendations
INSTANCE_VERSION = "2021-02-01"


class _Event(msgspec.Struct, rename="pascal"):
    event_type: str = ""
    resources: list[str] = []
    not_before: str = ""  # empty once the event has begun


class _Schedule(msgspec.Struct, rename="pascal"):
    events: list[_Event] = []


class AzureNotices:
    """Asks the instance metadata service whether this VM is to be evicted, or is at risk of it."""

    def __init__(self, http: aiohttp.ClientSession) -> None:
        self._http = http
        self._version = NEWER
        self._name = ""

    async def read(self, now: datetime) -> Notice | None:
        if not self._name:
            self._name = (await self._get("instance/compute/name", INSTANCE_VERSION, format="text")).strip().lower()
        try:
            schedule = await self._get("scheduledevents", self._version)
        except aiohttp.ClientResponseError as error:
            if error.status not in (400, 404) or self._version == OLDER:
                raise
            self._version = OLDER
            return await self.read(now)
        # Every VM of an availability set is told of its neighbours' events.
        events = msgspec.json.decode(schedule, type=_Schedule).events
        ours = {event.event_type: event for event in events if self._name in map(str.lower, event.resources)}
        if eviction := ours.get("Preempt"):
            return Notice(parsedate_to_datetime(eviction.not_before) if eviction.not_before else now)
        return Notice(None) if "SpotRebalanceRecommendation" in ours else None

    async def _get(self, path: str, version: str, **query: str) -> str:
        parameters = {"api-version": version, **query}
        async with self._http.get(f"/metadata/{path}", params=parameters, headers={"Metadata": "true"}) as reply:
            return await reply.text()
