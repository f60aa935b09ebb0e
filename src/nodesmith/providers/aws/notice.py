"""Reads EC2's two-minute warning of a spot interruption, with IMDSv2."""

from datetime import UTC, datetime

import aiohttp

from nodesmith.cloud.notice import Notice

TOKEN_SECONDS = 60


class AwsNotices:
    def __init__(self, http: aiohttp.ClientSession) -> None:
        self._http = http

    async def read(self, now: datetime) -> Notice | None:
        # A token costs one local call, so none is kept to go stale.
        lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": str(TOKEN_SECONDS)}
        async with self._http.put("/latest/api/token", headers=lifetime) as reply:
            token = {"X-aws-ec2-metadata-token": await reply.text()}
        async with self._http.get(
            "/latest/meta-data/spot/termination-time", headers=token, raise_for_status=False
        ) as reply:
            if reply.status == 404:
                return None
            reply.raise_for_status()
            text = await reply.text()
        try:
            return Notice(datetime.strptime(text.strip(), "%Y-%m-%dT%H:%M:%SZ").replace(tzinfo=UTC))
        except ValueError:
            return None  # EC2 documents a value that is not a time as no notice
