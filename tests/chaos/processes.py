"""The controllers as tasks that stand for processes, restarted as a Deployment would restart them."""

import asyncio
import itertools

from nodesmith.controllers.state.settings import Settings
from nodesmith.errors import UserError
from nodesmith.fence import Term, fenced_by
from nodesmith.operator import manager

FOR_EVER = 10**9


class Processes:
    def __init__(self, world, gateway, elected):
        self._clock, self._gateway = world.clock, gateway
        self._settings = Settings(namespace=world.admin.namespace, cluster_id=world.cluster_id, leader_elect=elected)
        self.wanted = 2 if elected else 1
        self._names = (f"process-{number}" for number in itertools.count(1))
        self._running = {}  # by name: its task, and the fence that a kill closes
        self._ending = []

    @property
    def leader(self):
        return self._gateway.leader if self._gateway.leader in self._running else next(iter(self._running), None)

    def supervise(self):
        """A process may give up with a message, as when it loses the Lease. Any other end is a crash."""
        for name, (task, _) in list(self._running.items()):
            if task.done():
                del self._running[name]
                if not isinstance(error := task.exception(), UserError):
                    raise AssertionError(f"crash: {name} ended with {error!r}") from error
        while len(self._running) > self.wanted:
            self.stop(next(name for name in self._running if name != self.leader))
        while len(self._running) < self.wanted:
            name, life = next(self._names), Term(self._clock, FOR_EVER)
            work = manager.run(self._settings, self._gateway.credentials_of(name), self._clock)
            self._running[name] = asyncio.create_task(work, context=fenced_by(life)), life

    def kill(self, name):
        """Like SIGKILL: its `finally` blocks and threads still run, but nothing that they send leaves."""
        if name in self._running:
            self._running[name][1].end()
            self.stop(name)

    def stop(self, name):
        """Like SIGTERM: it releases the Lease, and logs out of its clouds."""
        task, _ = self._running.pop(name)
        task.cancel()
        self._ending.append(task)

    async def close(self):
        for name in list(self._running):
            self.kill(name)
        await asyncio.gather(*self._ending, return_exceptions=True)
