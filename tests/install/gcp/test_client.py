"""Following an operation that one poll denies."""

import pytest

from nodesmith.cloud.errors import Transient
from nodesmith.providers.gcp.install.client import Client, compute, sign_in
from nodesmith.providers.gcp.simulator.wire import Refusal, not_found
from nodesmith.standalone import StandaloneEnvironment
from tests.install.gcp.backend import GLOBAL, PROJECT, ZONES

FAILURE = Refusal(503, "INTERNAL_ERROR", "Internal error.")


@pytest.fixture
async def client(site):
    sign_in(env := StandaloneEnvironment(site.clock, "demo"))
    yield (client := Client(env))
    await client.close()


async def test_a_change_is_followed_to_its_end(site, client):
    gce = site.backend.gce
    gce.state.doomed["insert"].append(FAILURE)

    class OnlyOnce(dict):
        def get(self, action):
            return self.pop(action, None)

    gce.refusals = OnlyOnce({"globalOperations.get": not_found("the operation")})
    with pytest.raises(Transient, match="INTERNAL_ERROR"):
        await client.change(compute("insert", f"{GLOBAL}/networks", "POST", {"name": "network"}))


async def test_a_deletion_is_not_sent_twice(site, client):
    gce, disk = site.backend.gce, f"projects/{PROJECT}/zones/{ZONES[0]}/disks/data"
    gce.state.add(disk)
    gce.state.doomed["delete"].append(FAILURE)
    gce.refusals["zoneOperations.get"] = not_found("the operation")
    for _ in range(3):
        await client.begin_deleting(disk)

    gce.refusals.clear()
    with pytest.raises(Transient, match="INTERNAL_ERROR"):
        await client.begin_deleting(disk)
    assert site.backend.traffic.changes["disks.delete"] == 1
