"""One property-collector feed for the VMs and tasks that Machines wait on, and for nobody else's."""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import structlog
from pyVmomi import vim

from nodesmith.clock import backoff
from nodesmith.cloud.batch import GATHER_SECONDS, Batcher, chunks
from nodesmith.cloud.errors import CloudError, Transient
from nodesmith.cloud.inventory import INTEREST_LIMIT
from nodesmith.cloud.provider import Environment
from nodesmith.providers.vsphere.soap import (
    PAGE_SIZE,
    TIMEOUT,
    Collector,
    Properties,
    Ref,
    Request,
    Soap,
    retrieve,
    selection,
    traversal,
)
from nodesmith.providers.vsphere.state import Task, Vm

log = structlog.get_logger()

WANTED = {vim.VirtualMachine: Vm.PATHS, vim.Task: Task.PATHS}
LONG_POLL = 180  # it also keeps the session from idling out
PAUSE_PER_TASK, LONGEST_PAUSE = 0.05, 3.0
AUDIT_IN_FLIGHT, AUDIT_AT_REST = 60.0, 600.0
LONGEST_RETRY = 60.0


@dataclass
class _Entry:
    properties: Properties
    asked: float
    machines: set[str] = field(default_factory=set)
    update_count: int = 0  # of the feed's updates, so that an older direct read never overwrites one


class Feed:
    """Keeps the state of VMs and tasks current, and wakes the Machines that asked about one when it changes.

    An object is read directly once, and followed from then on. While the feed is down, every question is a direct read.
    Now and then, all that is followed is read again, in case the feed has missed something.
    """

    def __init__(self, env: Environment, soap: Soap) -> None:
        self._env = env
        self._clock = env.clock
        self._soap = soap
        self._entries: dict[Ref, _Entry] = {}
        self._reads = Batcher(env, self._read, PAGE_SIZE)
        self._nudge = asyncio.Event()  # what is to be followed has changed
        self._activity = asyncio.Event()  # something has happened; replaced each time
        self._cleanups: list[Request] = []  # each destroys an object that we made in the session
        self._running = False
        self._down = False
        self._failures = 0

    async def vm(self, vm: Ref, machine_name: str) -> Vm | None:
        """Return a VM, and wake the Machine when it changes. None means that a direct read did not find it."""
        return None if (properties := await self._get(vm, machine_name)) is None else Vm.of(vm, properties)

    async def task(self, task: Ref, machine_name: str = "") -> Task | None:
        """Return a task, and wake the Machine when it ends. None means that vCenter has forgotten it."""
        return None if (properties := await self._get(task, machine_name)) is None else Task.of(properties)

    def expect(self, task: Ref, machine_name: str = "") -> None:
        """Follow a task that has just begun."""
        self._entries.setdefault(task, _Entry({}, self._clock.monotonic())).machines.add(machine_name)
        self._start()

    async def refresh(self, target: Ref) -> None:
        """Read an object directly. If that shows a change, the Machines that asked about it are woken."""
        await self._reads.submit(target)

    def forget(self, target: Ref) -> None:
        """Drop what is known of an object, so that the next question about it is answered by a direct read."""
        self._entries.pop(target, None)

    async def outcome(self, task: Ref) -> Task | None:
        """Wait for the end of a task that has just begun."""
        self.expect(task)
        while True:
            activity = self._activity
            if (state := await self.task(task)) is None or not state.running:
                return state
            await activity.wait()

    async def _get(self, target: Ref, machine_name: str) -> Properties | None:
        if self._down or target not in self._entries:
            await self._reads.submit(target)
        if (entry := self._entries.get(target)) is None:
            return None
        entry.asked = self._clock.monotonic()
        entry.machines.add(machine_name)
        return entry.properties

    async def _read(self, targets: Sequence[Ref]) -> dict[Ref, None]:
        counts_before = {target: entry.update_count for target in targets if (entry := self._entries.get(target))}
        found = await retrieve(self._soap, targets, WANTED)
        for target in targets:
            if (entry := self._entries.get(target)) is None and target in found:
                self._entries[target] = _Entry(found[target], self._clock.monotonic())
                self._start()
            elif entry and entry.update_count == counts_before.get(target):
                self._observe(target, found.get(target))
        return dict.fromkeys(targets)

    def _observe(self, target: Ref, properties: Properties | None) -> None:
        entry = self._entries[target]
        changed = properties is None or _visible_state(target, properties) != _visible_state(target, entry.properties)
        if properties is None:
            del self._entries[target]
        else:
            entry.properties = properties
        if changed:
            self._signal_activity()
            for machine_name in filter(None, entry.machines):
                self._env.wake(machine_name)

    def _signal_activity(self) -> None:
        self._activity.set()
        self._activity = asyncio.Event()

    def _start(self) -> None:
        self._nudge.set()
        if not self._running:
            self._running = True
            self._env.spawn(self._run())

    async def _run(self) -> None:
        while self._expire():
            try:
                await self._subscribe()
            except* Exception as failure:
                error = failure.exceptions[0]
                self._down = True
                self._failures += 1
                self._signal_activity()
                if self._failures == 2:  # the first is usually a session that has ended, and is mended at once
                    log.warning("cannot follow vCenter", error=str(error), exc_info=not isinstance(error, CloudError))
                stated = (error.retry_after or 0) if isinstance(error, CloudError) else 0
                await self._clock.sleep(max(backoff(self._failures, 1, LONGEST_RETRY), stated))
        self._running = False

    async def _subscribe(self) -> None:
        """Follow vCenter's updates until something fails. The view and the collector end with their session."""
        soap, content = self._soap, await self._soap.content()
        await self._clean_up()
        view = await soap.call(content.viewManager.CreateListView([]))
        self._cleanups.append(view.DestroyView())
        collector = await soap.call(content.propertyCollector.CreatePropertyCollector())
        self._cleanups.append(collector.DestroyPropertyCollector())
        for kind, paths in WANTED.items():
            members = selection([view], {kind: paths}, traversal(vim.view.ListView, "view"))
            await soap.call(collector.CreateFilter(members, partialUpdates=False))
        version = await self._poll(collector, "", 0)
        if self._down:
            await self._audit()
            self._down = False
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._listen(collector, version))
            tasks.create_task(self._sync_view(view))

    async def _clean_up(self) -> None:
        """Destroy the view and the collector of an earlier subscription."""
        while self._cleanups:
            try:
                await self._soap.call(self._cleanups[-1])
            except Transient as error:
                if not error.absent:
                    raise
            self._cleanups.pop()

    async def _listen(self, collector: Ref, version: str) -> None:
        while True:
            await self._gather()
            version = await self._poll(collector, version, LONG_POLL)
            self._failures = 0

    async def _poll(self, collector: Ref, version: str, seconds: int) -> str:
        options = Collector.WaitOptions(maxWaitSeconds=seconds, maxObjectUpdates=PAGE_SIZE)
        while updates := await self._soap.call(collector.WaitForUpdatesEx(version, options), seconds + TIMEOUT):
            self._absorb(updates)
            version = updates.version
            if not updates.truncated:
                break
        return version

    def _absorb(self, updates: Any) -> None:
        for update in itertools.chain.from_iterable(filter_update.objectSet for filter_update in updates.filterSet):
            if entry := self._entries.get(update.obj):
                entry.update_count += 1
                changed = entry.properties | {change.name: change.val for change in update.changeSet}
                kept = {path: value for path, value in changed.items() if value is not None}
                self._observe(update.obj, None if update.kind == "leave" else kept)

    async def _sync_view(self, view: Ref) -> None:
        """Keep the view's members equal to the objects that Machines ask about."""
        members: set[Ref] = set()
        audited = self._clock.monotonic()
        while True:
            await self._gather()
            self._nudge.clear()
            if (now := self._clock.monotonic()) >= audited + self._audit_interval():
                audited = now
                await self._audit()
            followed = set(self._entries)
            # What has left can wait for the next call that is needed anyway.
            if added := followed - members:
                unknown = await self._soap.call(view.ModifyListView(add=list(added), remove=list(members - followed)))
                members = followed
                for target in self._entries.keys() & set(unknown or ()):
                    self._observe(target, None)
            await self._clock.wait(self._nudge, audited + self._audit_interval() - now)

    async def _audit(self) -> None:
        """Read every followed object directly, in case an update was missed."""
        for targets in chunks(self._expire(), PAGE_SIZE):
            await self._read(targets)

    def _expire(self) -> list[Ref]:
        """Drop the objects that nobody asks about any more, and return the rest."""
        oldest = self._clock.monotonic() - INTEREST_LIMIT
        self._entries = {target: entry for target, entry in self._entries.items() if entry.asked > oldest}
        return list(self._entries)

    async def _gather(self) -> None:
        """Wait for more updates.

        The more tasks are running, the longer updates may pile up: their Machines then share their next calls.
        """
        await self._clock.sleep(min(GATHER_SECONDS + PAUSE_PER_TASK * self._tasks_running(), LONGEST_PAUSE))

    def _audit_interval(self) -> float:
        return AUDIT_IN_FLIGHT if self._tasks_running() else AUDIT_AT_REST

    def _tasks_running(self) -> int:
        tasks = (entry for target, entry in self._entries.items() if isinstance(target, vim.Task))
        return sum(Task.of(entry.properties).running for entry in tasks)


def _visible_state(target: Ref, properties: Properties) -> object:
    """Return the part of an object's state whose change should wake a Machine."""
    return Task.of(properties).running if isinstance(target, vim.Task) else Vm.of(target, properties)
