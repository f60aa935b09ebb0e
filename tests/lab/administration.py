"""What the tests of a whole cluster share: an administrator's client, and a running report."""

import contextlib
import time

from nodesmith.api.core import NODES
from nodesmith.api.keys import DEFAULT_NAMESPACE, ROLE_LABEL
from nodesmith.api.machine import MACHINES
from nodesmith.clock import Clock
from nodesmith.kube.client import connect
from nodesmith.kube.credentials import load_credentials
from tests.support.cluster import Admin, name_of


@contextlib.asynccontextmanager
async def administering(cluster, address=None):
    kubeconfig = cluster.directory.with_name(f"kubeconfig-{address}")
    await cluster.forward_kubeconfig(kubeconfig, address)
    async with connect(load_credentials(kubeconfig), Clock()) as client:
        yield Admin(client, DEFAULT_NAMESPACE)


async def running(admin, role):
    """The names of the role's Machines that are Running with a Ready Node. A Node has its Machine's name."""
    ready = {name_of(node) for node in await admin.list(NODES) if is_ready(node)}
    machines = [each for each in await admin.list(MACHINES) if each["metadata"]["labels"][ROLE_LABEL] == role]
    return [
        name_of(each)
        for each in machines
        if each.get("status", {}).get("phase") == "Running" and name_of(each) in ready
    ]


def is_ready(body):
    conditions = {each["type"]: each["status"] for each in body["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in body["metadata"]


@contextlib.contextmanager
def chapter(title):
    began = time.monotonic()
    yield
    say(f"{title}: {time.monotonic() - began:.0f} s")


def say(line):
    print(line, flush=True)  # noqa: T201
