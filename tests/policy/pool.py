"""A pool in memory, moved by the real decisions of the policy and of its sets."""

import itertools
from datetime import timedelta

import msgspec
from msgspec.structs import replace

from nodesmith.api import keys
from nodesmith.api.machine import MachineStatus, NodeRef
from nodesmith.api.policy import POLICIES, RETIRED_ANNOTATION
from nodesmith.controllers.machineset import decisions as sets
from nodesmith.controllers.policy import rollout
from nodesmith.controllers.policy.drift import Template
from nodesmith.controllers.policy.rollout import Action
from nodesmith.controllers.policy.set_rollout import SetState
from nodesmith.controllers.state.sets import claims
from nodesmith.kube.meta import timestamp
from nodesmith.specs.rules import Context
from tests.support import objects

BROKEN = "broken"  # a type whose Machines never join


def with_metadata(obj, **changes):
    return replace(obj, metadata=replace(obj.metadata, **changes))


class Pool:
    def __init__(self, sizes, **settings):
        self.now, self.sets, self.machines, self.nodes = objects.NOW, {}, {}, {}
        self.policy = POLICIES.decode(msgspec.json.encode({"spec": {"selector": {}, "rollout": settings}}))
        self._numbers = itertools.count()
        self.restart()
        for index, size in enumerate(sizes):
            self.edit(f"set{index}", "a", size)
            self.scale(f"set{index}", rolled=False)
        self.boot_all()

    def restart(self):
        self._templates, self._lost = {}, []

    def edit(self, name, instance_type=None, replicas=None, **extra):
        old = self.sets.get(name)
        value = {"kind": "AWSMachineProviderConfig", "instanceType": instance_type}
        inner = {"providerSpec": {"value": value}, **extra} if instance_type else old.spec.template.spec
        spec = {
            "replicas": old.spec.replicas if replicas is None else replicas,
            "selector": {"matchLabels": {"set": name}},
            "template": {"metadata": {"labels": {"set": name}}, "spec": inner},
        }
        self.sets[name] = objects.machine_set(name, spec, annotations=old.metadata.annotations if old else {})

    def configure(self, **changes):
        spec = replace(self.policy.spec, rollout=replace(self.policy.spec.rollout, **changes))
        self.policy = with_metadata(replace(self.policy, spec=spec), generation=self.policy.metadata.generation + 1)

    def node_of(self, machine):
        return self.nodes.get(machine.name)

    def claims(self, name):
        return claims(self.sets[name], self.machines.values())

    def members(self):
        return [machine for machine in self.machines.values() if not machine.deleting]

    def types(self):
        return sorted(machine.provider_spec()["instanceType"] for machine in self.members())

    def available(self):
        return sum(bool((node := self.node_of(m)) and node.ready and not m.failed) for m in self.members())

    def replicas(self):
        return sum(each.spec.replicas for each in self.sets.values())

    def create(self, name, **details):
        body = msgspec.to_builtins(sets.new_machine(self.sets[name], **details))
        metadata = body["metadata"] | {"creationTimestamp": timestamp(self.now)}
        machine = objects.machine(f"{name}-{next(self._numbers)}", body["spec"], **metadata)
        self.machines[machine.name] = machine

    def annotate(self, name, key, value="true"):
        machine = self.machines[name]
        self.machines[name] = with_metadata(machine, annotations=machine.metadata.annotations | {key: value})

    def delete(self, name):
        machine = self.machines[name] = with_metadata(self.machines[name], deletion_timestamp=self.now)
        if sets.surge.predecessor_of(machine) and not machine.status.node_ref:
            self._lost.append(machine)

    def set_ready(self, name, ready=True):
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": timestamp(self.now)}
        self.nodes[name] = objects.node(name, status={"conditions": [condition]})
        self.machines[name] = replace(self.machines[name], status=MachineStatus("Running", NodeRef(name=name)))

    def fail(self, name):
        machine = self.machines[name]
        self.machines[name] = replace(machine, status=replace(machine.status, phase="Failed"))

    def boot(self, machine):
        if not (machine.status.phase or machine.provider_spec()["instanceType"] == BROKEN):
            self.set_ready(machine.name)

    def boot_all(self):
        for machine in self.members():
            self.boot(machine)

    def scale(self, name, rolled=True):
        missing, surplus = sets.scaling(self.sets[name], self.claims(name), self.node_of, rolled=rolled)
        for _ in range(missing):
            self.create(name, rolled=rolled)
        for machine in surplus:
            self.delete(machine.name)
        return [machine.name for machine in surplus]

    def scale_in_as_the_autoscaler(self, machine):
        self.annotate(machine.name, keys.DELETE_ANNOTATIONS[0])
        self.edit(machine.controller.name, replicas=self.sets[machine.controller.name].spec.replicas - 1)

    def decide(self):
        states = []
        for name, machine_set in self.sets.items():
            self._templates[name] = Template.of(machine_set, Context(), self._templates.get(name))
            lost = [machine for machine in self._lost if machine.controller.name == name]
            states.append(SetState(machine_set, self.claims(name), self._templates[name], lost=lost))
        decision, self._lost = rollout.decide(self.policy, states, self.node_of, self.now), []
        self.policy = replace(self.policy, status=replace(self.policy.status, rollouts=decision.progress))
        return decision

    def take(self, step):
        if step.action is Action.SURGE:
            self.create(step.machine_set.name, rolled=True, replaces=step.machine.name)
            return
        if step.action is Action.RETIRE:
            self.annotate(step.machine.name, RETIRED_ANNOTATION)
        self.delete(step.machine.name)

    def turn(self, seconds=10):
        """Everything takes its next step."""
        self.now += timedelta(seconds=seconds)
        self.machines = {machine.name: machine for machine in self.members()}
        self.boot_all()
        for name in self.sets:
            self.scale(name)
        decision = self.decide()
        for step in decision.steps:
            self.take(step)
        return decision

    def settle(self, seconds=10):
        """Returns the reason that the policy gives once nothing more happens."""
        for _ in range(200):
            before = dict(self.machines)
            decision = self.turn(seconds)
            if self.machines == before:
                return decision.condition.reason
        raise AssertionError("the pool never came to rest")
