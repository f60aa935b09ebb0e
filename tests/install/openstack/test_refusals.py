"""A destroy that may not list some kind removes the rest, and succeeds only if nothing of the cluster can be left."""

import asyncio

import pytest

from nodesmith.install.destroy import Scope, destroy
from nodesmith.install.errors import InfrastructureError
from nodesmith.install.options import DestroyOptions
from tests.install.openstack.test_sweeper import IMAGE, INSTALLED, OURS, PORT, VOLUME, WORKER, holding
from tests.install.site import Said, Site, persistent_volume
from tests.providers.openstack.policy import PLAIN_MEMBER
from tests.providers.openstack.standin import StandIn


class Emptying(StandIn):
    """What is deleted goes."""

    async def answer(self, call):
        reply = await super().answer(call)
        if call.method == "DELETE" and reply.status < 300:
            for items in self.collections.values():
                items[:] = [each for each in items if each["id"] != call.url.name]
        return reply

    def left(self):
        return {each["id"] for items in self.collections.values() for each in items}


@pytest.fixture
async def cloud(tmp_path, monkeypatch):
    held = INSTALLED | {"servers": [WORKER], "ports": [PORT], "images": [IMAGE]}
    async with Emptying(installer=True, **{kind: list(items) for kind, items in held.items()}).serving() as cloud:
        (clouds := tmp_path / "clouds.yaml").write_bytes(cloud.secret()["clouds.yaml"])
        monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(clouds))
        yield cloud


async def run(directory, clock, scope=Scope.CLUSTER):
    async def sleep(seconds):
        clock.advance(max(seconds, 61))
        await asyncio.sleep(0)

    clock.sleep = sleep
    await destroy(scope, directory, DestroyOptions(), clock, Said(), confirm=None)


async def test_a_plain_member_whom_octavia_refuses_destroys_a_cluster_with_no_balancer(cloud, directory, clock, logs):
    cloud.policy.role = set(PLAIN_MEMBER)
    await run(directory, clock)
    assert (cloud.left(), directory.metadata.exists()) == (set(), False)
    (warning,) = [entry["cause"] for entry in logs if entry["log_level"] == "warning"]
    assert "Policy does not allow this request" in warning
    assert "the role load-balancer_member" in warning


@pytest.mark.parametrize("name", ["octavia-lb-1", "ovn-lb-vip-1"])
async def test_a_balancer_that_shows_only_by_its_port_fails_it_and_can_be_found_again(cloud, directory, clock, name):
    cloud.policy.role = set(PLAIN_MEMBER)
    cloud.collections["networks"] = []
    cloud.collections["ports"] = [PORT | {"network_id": "supplied"}, {"id": "vip", "name": name, "network_id": "n"}]
    with pytest.raises(InfrastructureError) as failure:
        await run(directory, clock)
    assert f"the load balancer with the port {name} (vip): Unauthorized: Octavia" in failure.value.details[0]
    assert (cloud.left(), directory.metadata.exists()) == ({"p1", "vip"}, True)


@pytest.mark.parametrize(
    ("denied", "kind", "left"),
    [
        ("Glance GET images", "images", {"i1"}),
        ("Cinder GET snapshots/detail", "volumes and snapshots", set()),
        ("Nova GET os-server-groups", "server groups", set()),
    ],
)
async def test_a_kind_that_may_not_be_listed_fails_it_once_the_rest_is_gone(
    cloud, directory, clock, denied, kind, left
):
    cloud.policy.denied.add(denied)
    with pytest.raises(InfrastructureError) as failure:
        await run(directory, clock)
    (detail,) = failure.value.details
    assert detail.startswith(f"any {kind} of the cluster: Unauthorized")
    assert (cloud.left(), directory.metadata.exists()) == (left, True)

    cloud.policy.denied.clear()
    await run(directory, clock)
    assert (cloud.left(), directory.metadata.exists()) == (set(), False)


async def test_a_server_whose_volumes_may_not_be_listed_stays(cloud, directory, clock):
    cloud.policy.denied.add("Cinder GET volumes/detail")
    cloud.collections["servers"] = [holding(deletes=True), WORKER | {"id": "s2"}]
    with pytest.raises(InfrastructureError) as failure:
        await run(directory, clock)
    assert "and the servers that hold them" in failure.value.details[0]
    assert cloud.left() & {"s1", "s2"} == {"s1"}


async def test_the_cluster_is_asked_about_its_volumes_before_it_goes_though_they_may_not_be_listed(
    cloud, directory, clock
):
    cloud.policy.denied.add("Cinder GET volumes/detail")
    cloud.collections["volumes"] = [VOLUME, VOLUME | {"id": "v2"}]
    policies = {"v1": "Delete", "v2": "Retain"}
    volumes = [persistent_volume(f"pv-{each}", policy, {"volumeHandle": each}) for each, policy in policies.items()]
    async with Site.answering(None, directory, *volumes):
        with pytest.raises(InfrastructureError):
            await run(directory, clock)

    cloud.policy.denied.clear()
    directory.kubeconfig.unlink()
    await run(directory, clock)
    assert cloud.left() == {"v2"}


async def test_a_bootstrap_machine_without_a_volume_goes_without_cinder(cloud, directory, clock):
    cloud.policy.denied.add("Cinder GET volumes/detail")
    cloud.collections = {"servers": [WORKER | {"name": "demo-bootstrap", "tags": [OURS]}]}
    await run(directory, clock, Scope.BOOTSTRAP)
    assert cloud.left() == set()
