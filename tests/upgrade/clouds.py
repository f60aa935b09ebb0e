"""Copying a simulated cloud's resources out of its back end, and into another."""

import dataclasses
import itertools

from nodesmith.providers.gcp.simulator.wire import own_path, scope_of
from tests.providers.aws.ec2 import Host, Instance

TAKEN = 1000  # more ids and addresses than a stored cloud has used
TIMING = ("visible_from", "settles_at", "reserved_until")  # readings of a clock that is gone


def dump_aws(backend):
    kinds = {"instances": backend.ec2.instances, "hosts": backend.ec2.hosts}
    return {kind: [*map(_fields, found.values())] for kind, found in kinds.items()}


def load_aws(backend, state):
    ec2 = backend.ec2
    ec2.instances.update({each["id"]: Instance(**each, visible_from=0, settles_at=0) for each in state["instances"]})
    ec2.hosts.update({each["id"]: Host(**each) for each in state["hosts"]})
    ec2._numbers = itertools.count(TAKEN)


def dump_azure(backend):
    backend.store.settle(everything=True)
    resources = [*map(_fields, backend.store.all())]
    for each in resources:
        each.get("request", {}).get("properties", {}).get("osProfile", {}).pop("adminPassword", None)
    return {"resources": resources}


def load_azure(backend, state):
    for each in state["resources"]:
        resource = backend.store.add(each["kind"], each["body"]["id"], each["body"])
        vars(resource).update(each)
        if operation := each.get("operation"):
            backend.store.operations[operation["name"]] = operation
    for _ in range(TAKEN):
        backend.azure.network.private_address()


def dump_gcp(backend):
    backend.state.catch_up()
    return {kind: backend.state.every(kind) for kind in ("instances", "disks", "operations")}


def load_gcp(backend, state):
    for each in itertools.chain(*state.values()):
        resource = backend.state.add(path := own_path(each))
        resource.update(each)
        if request_id := each.get("clientOperationId"):
            backend.state._by_request_id[scope_of(path), request_id] = resource
    backend.state._serial = itertools.count(TAKEN)
    backend.gce.instances._internal_ips = itertools.islice(backend.gce.instances._internal_ips, TAKEN, None)


def _fields(resource):
    return {key: value for key, value in dataclasses.asdict(resource).items() if value and key not in TIMING}


DUMP = {"aws": dump_aws, "azure": dump_azure, "gcp": dump_gcp}
LOAD = {"aws": load_aws, "azure": load_azure, "gcp": load_gcp}
