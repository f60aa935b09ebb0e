"""Long-running operations. A controller takes one step at a time, and only the installer waits for an end."""

import contextlib
from collections.abc import Awaitable, Callable, Hashable
from datetime import datetime
from enum import Enum, auto

from nodesmith.clock import Clock, backoff
from nodesmith.cloud.errors import CloudError, Forbidden, Throttled, Transient
from nodesmith.providers.gcp.account import Account, Call, Resource
from nodesmith.providers.gcp.errors import NOT_READY, failure
from nodesmith.providers.gcp.location import Location

NextChange = Callable[[], Awaitable[Call | None]]  # gives the call that is still needed, if any
OnRefusal = Callable[[Forbidden], None]

FORGET_AFTER = 3600.0  # seconds. If nobody asks about an operation for this long, its Machine is gone
PATIENCE = 120.0  # seconds. GCE can answer 404 for an operation that is still under way
FIRST_POLL, LONGEST_POLL, LONGEST_WAIT = 0.25, 5.0, 300.0
OPERATION_APIS = {"global": "globalOperations", "regions": "regionOperations", "zones": "zoneOperations"}


class _Progress(Enum):
    UNDER_WAY = auto()
    UNKNOWN = auto()
    ENDED = auto()


class _Problem(Resource, frozen=True):
    code: str = ""
    message: str = ""


class _Problems(Resource, frozen=True):
    errors: tuple[_Problem, ...] = ()


class Operation(Resource, frozen=True):
    """Compute Engine's record of a change that it has accepted."""

    name: str
    status: str
    self_link: str = ""
    region: str = ""  # empty for a zonal or a global operation
    client_operation_id: str = ""  # its call's requestId
    end_time: datetime | None = None
    http_error_status_code: int = 0
    error: _Problems = _Problems()

    @property
    def done(self) -> bool:
        return self.status == "DONE"

    def failure(self, action: str) -> CloudError | None:
        if not (self.done and self.error.errors):
            return None
        message = " ".join(problem.message for problem in self.error.errors)
        return failure(action, self.http_error_status_code, self.error.errors[0].code, message)


def poll(place: str, name: str) -> Call:
    """Return the call that reads an operation. `place` is the path of a zone, a region or a project's `global`."""
    api = OPERATION_APIS[place.split("/")[2]]
    return Call(f"{api}.get", f"{place}/operations/{name}")


async def run_to_end(clock: Clock, account: Account, call: Call, place: str) -> None:
    """Make a change, and wait for its operation to end. Only that tells whether it worked, and why not."""
    operation = await account.call(call, Operation)
    read, deadline = poll(place, operation.name), clock.monotonic() + LONGEST_WAIT
    polls = 0
    while not operation.done:
        if clock.monotonic() > deadline:
            raise Transient(f"{call.action}: the operation has not ended after {LONGEST_WAIT:.0f} seconds")
        if polls:
            await clock.sleep(backoff(polls, FIRST_POLL, LONGEST_POLL))
        polls += 1
        # The change goes on regardless, and GCE can answer 404 for an operation that is under way.
        with contextlib.suppress(Throttled, Transient):
            operation = await account.read(read, Operation) or operation
    if error := operation.failure(call.action):
        raise error


class Operations:
    """Follows the changes that were begun in one zone, its region and its project, without ever waiting."""

    def __init__(self, clock: Clock, account: Account, location: Location) -> None:
        self._clock = clock
        self._account = account
        self._location = location
        self._begun: dict[Hashable, tuple[float, str, Operation]] = {}

    async def named(self, name: str) -> Operation | None:
        """Read one of the zone's operations. Return None once GCE has forgotten it."""
        return await self._account.read(poll(self._location.zone_path, name), Operation)

    async def requested_as(self, request_id: str) -> Operation | None:
        """Find the zone's operation that was begun with this request id."""
        query = {"filter": f'clientOperationId = "{request_id}"'}
        call = Call("zoneOperations.list", f"{self._location.zone_path}/operations", query=query)
        listed = await self._account.collect(call, Operation)
        return next((operation for operation in listed if operation.client_operation_id == request_id), None)

    async def has_ended(self, subject: Hashable, if_unreadable: OnRefusal) -> bool:
        """Say whether no change of the subject can still take effect."""
        return not self.has_begun(subject) or await self._follow(subject, if_unreadable) is _Progress.ENDED

    def has_begun(self, subject: Hashable) -> bool:
        return subject in self._begun

    def forget(self, subject: Hashable) -> None:
        self._begun.pop(subject, None)

    async def converge(
        self, subject: Hashable, next_change: NextChange, if_unreadable: OnRefusal | None = None
    ) -> bool:
        """Take one step of a change, and return True once no step is needed.

        The change must be safe to repeat, since it is repeated after a restart. An operation's failure is raised once,
        and the next step starts afresh. With `if_unreadable`, an operation that may not be read is judged by its effect
        alone.
        """
        progress = await self._follow(subject, if_unreadable) if self.has_begun(subject) else _Progress.ENDED
        if progress is _Progress.UNDER_WAY:
            return False
        if (call := await next_change()) is None:
            self.forget(subject)
            return True
        if progress is _Progress.UNKNOWN:
            return False
        try:
            self._remember(subject, call.action, await self._account.call(call, Operation))
        except CloudError as error:
            if error.code not in NOT_READY:  # another change of the same resource has to end first
                raise
        return False

    async def delete(self, subject: Hashable, next_change: NextChange) -> bool:
        """Take one step of a deletion, as `converge` does, but do not fail if the resource is absent.

        Only the next read says whether the deletion is done.
        """
        try:
            return await self.converge(subject, next_change)
        except CloudError as error:
            if not error.absent or self._location.fault(error):
                raise
            return False

    async def _follow(self, subject: Hashable, if_unreadable: OnRefusal | None) -> _Progress:
        """Check on an operation.

        The operation is forgotten only once it has ended, or has been out of sight for `PATIENCE`.
        """
        seen_at, action, begun = self._begun[subject]
        try:
            operation = begun if begun.done else await self._read(begun)
        except Forbidden as refusal:
            if if_unreadable is None:
                raise
            if_unreadable(refusal)
            operation = None
        if operation is None and self._clock.monotonic() - seen_at < PATIENCE:
            return _Progress.UNKNOWN
        self.forget(subject)
        if operation is None:
            return _Progress.ENDED
        if not operation.done:
            self._remember(subject, action, operation)
            return _Progress.UNDER_WAY
        if (error := operation.failure(action)) and error.code not in NOT_READY:
            raise error
        return _Progress.ENDED

    async def _read(self, operation: Operation) -> Operation | None:
        if "/global/operations/" in operation.self_link:
            everywhere = f"projects/{self._location.project}/global"
            return await self._account.read(poll(everywhere, operation.name), Operation)
        if not operation.region:
            return await self.named(operation.name)
        return await self._account.read(poll(self._location.region_path, operation.name), Operation)

    def _remember(self, subject: Hashable, action: str, operation: Operation) -> None:
        now = self._clock.monotonic()
        # Entries stand in order of age.
        while self._begun:
            oldest = next(iter(self._begun))
            seen_at, _, _ = self._begun[oldest]
            if now - seen_at < FORGET_AFTER:
                break
            del self._begun[oldest]
        self._begun[subject] = (now, action, operation)
