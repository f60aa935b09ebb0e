"""One login, kept for as long as vCenter honours it."""

import asyncio
import contextlib
import copy
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from nodesmith.clock import Clock
from nodesmith.cloud.errors import CloudError, Unauthorized
from nodesmith.providers.vsphere.errors import LoggedOut
from nodesmith.providers.vsphere.transport import Endpoint

Result = TypeVar("Result")

# By default, five failed logins within three minutes lock the account. SOAP and REST each try once in this time.
REFUSAL_LIFETIME = 120.0


class Session(NamedTuple):
    endpoint: Endpoint
    token: str


class Login:
    """It never asks whether a session is valid, which takes a privilege of its own: a refused call tells."""

    def __init__(
        self,
        clock: Clock,
        endpoint: Callable[[], Awaitable[Endpoint]],
        log_in: Callable[[Endpoint], Awaitable[str]],
        log_out: Callable[[Session], Awaitable[object]],
    ) -> None:
        self._clock = clock
        self._endpoint = endpoint
        self._log_in = log_in
        self._log_out = log_out
        self._session: Session | None = None
        self._renewal: asyncio.Task[Session | CloudError] | None = None
        self._refusal: tuple[Endpoint, float, Unauthorized] | None = None

    async def use(self, call: Callable[[Session], Awaitable[Result]]) -> Result:
        """Make a call in the current session.

        A call that finds its session ended has done nothing, and is made once more in a new one.
        """
        session = await self._current(None)
        try:
            return await call(session)
        except LoggedOut:
            return await call(await self._current(session))

    async def open(self) -> None:
        """Log in, unless there is a session for the credentials of this moment."""
        await self._current(None)

    async def close(self) -> None:
        if self._renewal:
            await asyncio.wait([self._renewal])
        await self._end()

    async def _current(self, ended: Session | None) -> Session:
        endpoint = await self._endpoint()
        if self._session and self._session is not ended and self._session.endpoint == endpoint:
            return self._session
        if self._refusal and self._refusal[0] == endpoint and self._clock.monotonic() < self._refusal[1]:
            raise copy.copy(self._refusal[2])
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew(endpoint))
        # Shielded, or a stop could leave a session open that nobody knows of.
        if isinstance(outcome := await asyncio.shield(self._renewal), CloudError):
            raise outcome
        return outcome

    async def _renew(self, endpoint: Endpoint) -> Session | CloudError:
        await self._end()
        try:
            self._session = Session(endpoint, await self._log_in(endpoint))
        except CloudError as error:
            if isinstance(error, Unauthorized):
                self._refusal = (endpoint, self._clock.monotonic() + REFUSAL_LIFETIME, error)
            return error
        return self._session

    async def _end(self) -> None:
        session, self._session = self._session, None
        if session:
            with contextlib.suppress(CloudError):  # it has ended already, or will for being idle
                await self._log_out(session)
