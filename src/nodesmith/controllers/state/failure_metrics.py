"""Upstream's counts of the cloud's refusals, for each Machine."""

from nodesmith.api.machine import Machine
from nodesmith.controllers.state.object_metrics import NAMED, ObjectCounter
from nodesmith.kube.store import Store
from nodesmith.metrics import Sampled

# Untyped, because the client library would add `_total` to a counter's name.
CREATE, UPDATE, DELETE = (
    Sampled(f"mapi_instance_{verb}_failed", f"Failed tries to {verb} the instance.", (*NAMED, "reason"), "unknown")
    for verb in ("create", "update", "delete")
)


class Failures:
    def __init__(self, machines: Store[Machine]) -> None:
        self.create = ObjectCounter(CREATE, machines)
        self.update = ObjectCounter(UPDATE, machines)
        self.delete = ObjectCounter(DELETE, machines)

    def of_provisioning(self, machine: Machine, reason: str) -> None:
        (self.update if machine.provisioned else self.create).add(machine, reason)
