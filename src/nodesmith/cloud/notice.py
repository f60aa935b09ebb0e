"""Spot notices, which an instance reads from its own metadata service."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

import aiohttp


@dataclass(frozen=True)
class Notice:
    deadline: datetime | None  # when the instance ends; None if the cloud only advises a move


class NoticeReader(Protocol):
    async def read(self, now: datetime) -> Notice | None:
        """Return the notice that the instance has been given, if any.

        Raises aiohttp.ClientError, TimeoutError or ValueError if the service gives no usable answer.
        """


ReaderFactory = Callable[[aiohttp.ClientSession], NoticeReader]
"""The session's base URL is the metadata service, and it raises for an error status."""
