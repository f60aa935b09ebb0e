"""No order of edits, holds, stock-outs, scalings, failures and restarts makes a rollout break its bounds or stall."""

import math
import random
from collections import Counter
from datetime import timedelta

import pytest

from nodesmith.api.holds import HOLD_ANNOTATION
from nodesmith.api.policy import RETIRED_ANNOTATION, RETURN_ANNOTATION
from nodesmith.controllers.policy.steps import Action, Return
from nodesmith.controllers.state.surge import predecessor_of
from tests.policy.pool import BROKEN, CRASHING, SMALL, TAINTED, TINY, Pool, with_metadata
from tests.policy.workload import ROOM

BUDGETS = [(1, 0), (0, 1), (2, 1), (3, 0), (0, 2), ("25%", "25%"), ("50%", 0), (0, "10%")]


class Story:
    """It counts Machines and Nodes for itself, and shares no arithmetic with the rollout."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.budget = self.random.choice(BUDGETS)
        sizes = [self.random.randint(1, 4) for _ in range(self.random.randint(1, 3))]
        inputs = {"userDataChanges": "Replace", "imageChanges": "Replace"}
        self.pool = Pool(sizes, maxSurge=self.budget[0], maxUnavailable=self.budget[1], **inputs)
        self.pool.return_after = timedelta(minutes=10)
        self.pool.workload.grow(self.random.randint(sum(sizes), ROOM * sum(sizes)))
        self.pool.schedule()
        self.cordoned = set()
        self.returning = seed % 4 == 1  # it begins on a fallback, and is not edited until the end
        for name in self.pool.machines if self.returning else ():
            self.pool.put_on_fallback(name)
        self.pool.decide()
        self.calm = seed % 3 == 0  # nothing but the rollout deletes, so the bounds hold at every moment
        self.taken = Counter()

    def limits(self):
        replicas = self.pool.replicas()
        surge, missing = (int(each[:-1]) * replicas / 100 if isinstance(each, str) else each for each in self.budget)
        surge, missing = math.ceil(surge), math.floor(missing)
        return replicas + surge, replicas - (missing if surge or missing else 1)

    def some_set(self):
        return self.random.choice(sorted(self.pool.sets))

    def some_member(self):
        return self.random.sample(self.pool.members(), min(len(self.pool.members()), 1))

    def roll(self):
        pool, decision = self.pool, self.pool.decide()
        steps = decision.steps
        self.taken[decision.condition.reason] += 1
        for step in steps:
            self.judge(step)
        self.random.shuffle(steps)
        for step in steps:
            if self.random.random() < 0.1:  # killed, perhaps between a step's two requests
                if step.action is Action.RETIRE:
                    pool.annotate(step.machine.name, RETIRED_ANNOTATION)
                pool.restart()
                return
            # A new Node whose DaemonSet crashes was never available, so its going is no loss.
            crashing = predecessor_of(step.machine) and pool.workload.agents.get(step.machine.name) is False
            before = pool.available() - bool(crashing)
            pool.take(step)
            most, fewest = self.limits()
            assert step.action is not Action.SURGE or len(pool.machines) <= most
            assert pool.available() >= min(before, fewest - self.set_aside())
            self.taken.update([step.action, step.returns])

    def is_held(self, name):
        pool, node = self.pool, self.pool.nodes.get(name)
        bearers = [pool.machines[name], *([node] if node else [])]
        by_pod = any(pod in pool.workload.holds for pod in pool.workload.on(name))
        return by_pod or any(HOLD_ANNOTATION in bearer.metadata.annotations for bearer in bearers)

    def set_aside(self):
        sick = [machine.name for machine in self.pool.members() if not self.pool.works(machine)]
        return sum(self.is_held(name) or name in self.cordoned for name in sick)

    def is_superseded(self, machine):
        """Tell whether the set would now make another Machine than this, or this one takes no pods."""
        pool, restarted = self.pool, self.pool.policy.spec.rollout.restarted_at
        wanted = pool.sets[machine.controller.name].spec.template.spec["providerSpec"]["value"]["instanceType"]
        return (
            machine.provider_spec()["instanceType"].lower() != wanted.lower()
            or not pool.inputs.items() <= machine.metadata.annotations.items()
            or (restarted and machine.metadata.creation_timestamp < restarted)
            or not (pool.works(machine) and pool.workload.agents[machine.name])
        )

    def judge(self, step):
        """Check what a step does to holds and to the workload."""
        pool, name = self.pool, step.machine.name
        assert not (self.is_held(name) and name in pool.nodes), "a held Machine is disturbed"
        assert step.returns is None or step.action is not Action.RETIRE, "a return gives up a Machine first"
        if step.action is Action.SURGE:
            return
        # In a calm story, every pod without a Node was evicted by the rollout.
        if self.calm and pool.workload.on(name) and pool.workload.on(""):
            assert predecessor_of(step.machine), "pods are evicted while others have nowhere to go"
            assert self.is_superseded(step.machine), "a sound new Machine goes in a stall"
        successor = next((machine for machine in pool.members() if predecessor_of(machine) == name), None)
        if successor and step.action is Action.DELETE and pool.works(step.machine):
            assert pool.works(successor), "a working Machine gives way to one that takes no pods"
            assert pool.workload.agents[successor.name] or not pool.workload.agents.get(name, True)
            assert not (RETURN_ANNOTATION in successor.metadata.annotations and successor.record())

    def scale(self):
        self.pool.scale(self.some_set())

    def boot(self):
        for machine in self.pool.members():
            if self.random.random() < 0.6:
                self.pool.boot(machine)
        self.pool.schedule()

    def finish_deletions(self):
        machines = self.pool.machines
        self.pool.machines = {name: m for name, m in machines.items() if not m.deleting or self.random.random() < 0.4}

    def edit(self):
        self.pool.edit(self.some_set(), self.random.choice(["a", "A", "b", SMALL, BROKEN, TAINTED, CRASHING, TINY]))

    def change_input(self):
        key, versions = self.random.choice([("user data", ["first", "second", BROKEN]), ("image", ["first", "second"])])
        self.pool.inputs[key] = self.random.choice(versions)

    def command(self):
        self.pool.now += timedelta(seconds=1)
        self.pool.configure(**{self.random.choice(["restarted_at", "retried_at"]): self.pool.now})

    def change_stock(self):
        self.pool.stock_out, self.pool.has_fallback = self.random.random() < 0.5, self.random.random() < 0.8

    def hold(self):
        pool = self.pool
        self.release()
        for machine in self.some_member():
            name, bearer = machine.name, self.random.choice(["Machine", "Node", "Pod", "cordon"])
            if bearer == "Machine":
                pool.annotate(name, HOLD_ANNOTATION)
            elif bearer == "Pod":
                pool.workload.holds = dict.fromkeys(pool.workload.on(name)[:1], "true")
            elif name in pool.nodes and bearer == "Node":
                pool.nodes[name] = with_metadata(pool.nodes[name], annotations={HOLD_ANNOTATION: "true"})
            elif name in pool.nodes and not self.calm:
                pool.cordon(name)
                self.cordoned.add(name)

    def release(self):
        pool = self.pool
        pool.workload.holds.clear()
        pool.nodes = {name: with_metadata(node, annotations={}) for name, node in pool.nodes.items()}
        for machine in pool.machines.values():
            machine.metadata.annotations.pop(HOLD_ANNOTATION, None)

    def wait(self):
        self.pool.now += timedelta(seconds=self.random.choice([5, 60, 800]))

    def restart(self):
        self.pool.restart()

    def resize(self):
        self.pool.edit(self.some_set(), replicas=self.random.randint(0, 6))

    def scale_in(self):
        for machine in self.some_member():
            name = machine.controller.name
            self.pool.scale(name)
            if not self.pool.machines[machine.name].deleting and self.pool.sets[name].spec.replicas:
                self.pool.scale_in_as_the_autoscaler(machine)
                assert machine.name in self.pool.scale(name)

    def mishap(self):
        for machine in self.some_member():
            sicken = (lambda name: self.pool.set_ready(name, False)) if machine.status.node_ref else self.pool.fail
            self.random.choice([self.pool.fail, self.pool.delete, sicken])(machine.name)

    def run(self):
        moves = [self.roll, self.scale, self.boot, self.finish_deletions] * 4 + [self.edit, self.wait, self.restart]
        moves += self.random.sample([self.change_input, self.command, self.change_stock, self.hold], 2)
        if self.returning:
            moves = [*[self.roll, self.scale, self.boot, self.finish_deletions] * 4, self.wait, self.restart]
            moves += [self.change_stock, self.hold]
        moves += [] if self.calm else [self.resize, self.scale_in, self.mishap]
        for _ in range(150):
            self.random.choice(moves)()
            if self.calm:
                most, fewest = self.limits()
                assert len(self.pool.machines) <= most
                assert self.pool.available() >= fewest

    def finish(self):
        self.release()
        self.pool.stock_out, self.pool.inputs["user data"] = False, "final"
        self.pool.workload.places.clear()  # the sets may have shrunk beneath it
        for name in self.pool.sets:
            self.pool.edit(name, "final")
        assert self.pool.settle(seconds=60) == "Complete"
        assert self.pool.types() == ["final"] * self.pool.replicas()


@pytest.mark.parametrize("first", [0, 60])
def test_a_rollout_keeps_its_bounds_and_ends(first):
    taken = Counter()
    for seed in range(first, first + 60):
        story = Story(seed)
        try:
            story.run()
            story.finish()
        except AssertionError as failure:
            failure.add_note(f"seed {seed}")
            raise
        taken += story.taken
    assert all(taken[action] > 50 for action in Action), "the stories must exercise every kind of step"
    assert all(taken[each] for each in (*Return, "Halted", "Held", "PodsUnschedulable", "AwaitingCapacity")), taken
