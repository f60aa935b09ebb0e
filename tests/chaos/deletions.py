"""The invariants of the Machines that the controllers delete and the Nodes that they drain.

Each request is judged as it passes the gateway, by what the harness did and by what the API server then holds.
Nothing here reads the controllers' conditions or their account of a deletion, or calls their code.
"""

import asyncio
import json
from collections import Counter

from nodesmith.api.machine import MACHINES
from tests.chaos.machines import is_deleting, is_master, set_of, staying
from tests.support.cluster import name_of


class Deletions:
    def __init__(self, admin, fleet, replacements, breaches, happened):
        self._admin, self._fleet, self._breaches, self._happened = admin, fleet, breaches, happened
        self._kubelets, self._masters = fleet.kubelets, fleet.masters
        self._agents, self._replacements = fleet.agents, replacements
        self._in_turn = asyncio.Lock()
        self.lost = Counter()  # by set: the working Machines that the controllers took, and that nothing replaces yet

    async def judge_deletion(self, name, send):
        """Forward the deletion by awaiting `send`, and return the reply."""
        async with self._in_turn:
            before = await self._admin.list(MACHINES)
            machine = next((each for each in staying(before) if name_of(each) == name), None)
            if machine is None:
                return await send()
            tainted = await self._agents.read_tainted()
            was_ready = self._kubelets.was_ready_before_this_tick(name)
            self._fleet.condemned.add(name)  # at once, as a watch may outrun the reply
            reply = await send()
            if reply.status < 300:
                self._judge(machine, before, was_ready, tainted)
            else:
                self._fleet.condemned.discard(name)
            return reply

    def judge_write(self, path, body):
        name = path.rpartition("/")[2]
        cordons = "/nodes/" in path and json.loads(body).get("spec", {}).get("unschedulable")
        if cordons and name not in self._fleet.condemned:
            self._breaches.append(f"drained: the Node {name} was cordoned, and nobody has deleted its Machine")

    def count_replacements(self, machines):
        for name in self.lost:
            self.lost[name] = min(self.lost[name], self._shortfall(name, machines))

    def _judge(self, machine, before, was_ready, tainted):
        name, fleet = name_of(machine), self._fleet
        if name in self._kubelets.given_notice:
            self._happened.add("a Machine removed on a spot notice")
            return
        is_shrinking = set_of(machine) in fleet.scaling_down
        is_called_for = fleet.is_outdated(machine) or self._replacements.calls_for(machine, before, tainted)
        if was_ready and not (is_called_for or fleet.spend_scale_down(set_of(machine))):
            self._breaches.append(f"drained: {name} was Ready, and no scale-down, spot notice or rollout called for it")
        if is_master(machine):
            self._judge_master(name, before)
        elif set_of(machine) and not is_shrinking:
            self._replacements.judge_hold(name, was_ready)
            if was_ready:
                self._replacements.judge_taking(machine, before, tainted)
            if self._agents.has_started(name):
                self._judge_worker(machine, before)

    def _judge_master(self, name, before):
        members = self._masters.members
        self._happened.add("a master removed")
        leaving = [name_of(each) for each in before if is_deleting(each) and name_of(each) in members]
        if name in members and leaving:
            self._breaches.append(f"quorum: {name} was deleted while {leaving} had yet to leave")

    def _judge_worker(self, machine, before):
        name, pool = name_of(machine), set_of(machine)
        if not self._kubelets.is_ready(name):
            self._happened.add("a sick worker removed")
        self.count_replacements(before)
        after = [each for each in before if each is not machine]
        lost = self.lost[pool] = min(self.lost[pool] + 1, self._shortfall(pool, after))
        replicas = self._fleet.replicas[pool]
        # A set of one or two could otherwise never be repaired.
        if lost > 1 and 3 * lost > replicas:
            self._breaches.append(
                f"third: with {name}, the set {pool} has lost {lost} of {replicas}, none replaced yet"
            )

    def _shortfall(self, pool, machines):
        proven = [
            each for each in staying(machines) if set_of(each) == pool and self._agents.has_started(name_of(each))
        ]
        return max(self._fleet.replicas[pool] - len(proven), 0)
