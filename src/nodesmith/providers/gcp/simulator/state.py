"""The resources that exist, and the operations that change them as the clock moves."""

import heapq
import itertools
import uuid
from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta
from http import HTTPStatus

from nodesmith.api.core import Json
from nodesmith.clock import Clock
from nodesmith.providers.gcp.simulator.wire import (
    Refusal,
    Request,
    link,
    name_of,
    not_found,
    own_path,
    page,
    parent_of,
    project_of,
    scope_of,
    timestamp,
)


class State:
    """Holds Compute Engine's resources by path, and the events that are scheduled for them.

    It runs no task: whatever has fallen due happens in `catch_up`.
    """

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.zones: set[str] = set()  # paths, which also say what projects there are
        self.doomed: defaultdict[str, list[Refusal]] = defaultdict(list)  # how the next operations of a type fail
        self._collections: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        self._by_request_id: dict[tuple[str, str], Json] = {}
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._serial = itertools.count(1)

    def add(self, path: str, /, **fields: object) -> Json:
        identity = {"id": str(10**18 + next(self._serial)), "name": name_of(path), "selfLink": link(path)}
        self._collections[parent_of(path)][name_of(path)] = resource = fields | identity
        return resource

    def find(self, path: str) -> Json | None:
        return self._collections[parent_of(path)].get(name_of(path))

    def remove(self, path: str) -> None:
        self._collections[parent_of(path)].pop(name_of(path), None)

    def within(self, collection: str) -> list[Json]:
        return list(self._collections[collection].values())

    def every(self, kind: str) -> list[Json]:
        """Return the resources of one kind in all projects and zones.

        `kind` is a collection's name, such as `disks`.
        """
        return [resource for path in list(self._collections) if name_of(path) == kind for resource in self.within(path)]

    def require(self, path: str) -> Json:
        if (resource := self.find(path)) is None:
            raise not_found(path)
        return resource

    def has_project(self, path: str) -> bool:
        return any(project_of(zone) == path for zone in self.zones)

    def get(self, request: Request) -> Json:
        return self.require(request.path)

    def listing(self, request: Request) -> Json:
        return page(self.within(request.path), request.query)

    def later(self, seconds: float, event: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (self.clock.monotonic() + seconds, next(self._serial), event))

    def catch_up(self) -> None:
        while self._agenda and self._agenda[0][0] <= self.clock.monotonic():
            _, _, event = heapq.heappop(self._agenda)
            event()

    def forget_operations(self) -> None:
        """Forget the operations that have ended. Google keeps them for between an hour and 14 days."""
        self.catch_up()
        for operation in self.every("operations"):
            if operation["status"] == "DONE":
                self.remove(own_path(operation))
        self._by_request_id = {
            key: operation for key, operation in self._by_request_id.items() if operation["status"] != "DONE"
        }

    def repeated(self, request: Request) -> Json | None:
        """Return the operation that an earlier request with the same id began, if there was one."""
        return self._by_request_id.get((scope_of(request.path), request.query.get("requestId", "")))

    def operate(
        self,
        request: Request,
        kind: str,
        target: str,
        seconds: float,
        finish: Callable[[], object],
        undo: Callable[[], object] = lambda: None,
    ) -> Json:
        """Begin an operation. It fails, and `undo` is called, if it is doomed or `finish` raises a Refusal."""
        scope, now = scope_of(request.path), self.clock.now()
        operation = self.add(
            f"{scope}/operations/operation-{int(now.timestamp() * 1000)}-{uuid.uuid4()}",
            kind="compute#operation",
            operationType=kind,
            targetLink=link(target),
            status="PENDING",
            progress=0,
            insertTime=timestamp(now),
        )
        if name_of(scope) != "global":
            operation["zone" if "/zones/" in scope else "region"] = link(scope)
        if request_id := request.query.get("requestId"):
            operation["clientOperationId"] = request_id
            self._by_request_id[scope, request_id] = operation
        doom = self.doomed[kind].pop(0) if self.doomed[kind] else request.doom

        def end() -> None:
            ended = timestamp(now + timedelta(seconds=seconds))
            operation.update(status="DONE", progress=100, endTime=ended)
            try:
                if doom:
                    raise doom
                finish()
            except Refusal as refusal:
                undo()
                operation["error"] = {"errors": [{"code": refusal.reason, "message": str(refusal)}]}
                operation["httpErrorStatusCode"] = refusal.status
                operation["httpErrorMessage"] = HTTPStatus(refusal.status).phrase.upper()

        self.later(0, lambda: operation.update(status="RUNNING"))
        self.later(seconds, end)
        return operation
