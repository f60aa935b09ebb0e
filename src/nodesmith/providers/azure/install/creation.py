"""Creations that Azure accepts, and may fail later without leaving a resource. Only the operation has the cause."""

from collections.abc import Callable, Mapping

from nodesmith.api.core import Json
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, Throttled, Unauthorized
from nodesmith.install.builder import Presence
from nodesmith.providers.azure.account import Account
from nodesmith.providers.azure.errors import failure
from nodesmith.providers.azure.resources import Target


class Creation:
    """The latest PUT of one resource. It may be lost at any moment: the next PUT gives a new operation."""

    def __init__(self, account: Account, target: Target) -> None:
        self._account = account
        self._target = target
        self._operation: str | None = None
        self._fault: CloudError | None = None  # why the last try left nothing

    async def presence_while_unseen(self) -> Presence:
        """Return the state of a resource that reads do not show. During a new try, the last one's fault is raised."""
        if not self._operation:
            return Presence.ABSENT
        try:
            operation = await self._account.operation(self._target.kind, self._operation)
        except Throttled:
            raise
        except CloudError as error:
            if error.absent or isinstance(error, Unauthorized):  # that says nothing of how it ended
                return Presence.ABSENT
            self._fault = error  # an operation without a status fails by refusing the read
            return Presence.UNFINISHED
        if operation.error:
            self._fault = failure("creating it", operation.error, from_spec=True)
            return Presence.UNFINISHED
        if operation.running and self._fault:
            raise self._fault.with_traceback(None)
        self._fault = None
        return Presence.BUSY if operation.running else Presence.ABSENT

    async def begin(self, body: Json, headers: Mapping[str, str]) -> None:
        """Ask for the resource. After a failure it asks again, in case the cause has passed, and raises that."""
        self._operation = await self._account.write("PUT", self._target, body, headers)
        if self._fault:
            raise self._fault.with_traceback(None)

    async def repair(self, failed: Json, body: Callable[[], Json]) -> None:
        """Report why the resource failed, if that is known. Otherwise write it back, which makes Azure try again."""
        if self._operation:
            error = failure(
                "creating it", await self._account.outcome(self._target.kind, self._operation), from_spec=True
            )
            if not isinstance(error, InvalidConfiguration):
                self._operation = None
            raise error
        if etag := failed.get("etag"):
            self._operation = await self._account.write("PUT", self._target, failed, {"If-Match": etag})
        else:
            self._operation = await self._account.write("PUT", self._target, body())
