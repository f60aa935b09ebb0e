import pytest
from aiohttp import web

from nodesmith.api import keys
from nodesmith.cloud.errors import InvalidConfiguration, Transient
from nodesmith.cloud.provider import Stage
from tests.providers.gcp.backend import PROJECT, REGION, ZONE
from tests.support.backend import CLUSTER_ID

PROVIDER_ID = f"gce://{PROJECT}/{ZONE}/worker-a"


async def test_what_a_machine_shows(project, backend):
    interface = backend.add_instance("worker-a")["networkInterfaces"][0]
    instance = await project.machine().find()

    assert (instance.provider_id, instance.stage, instance.interruptible) == (PROVIDER_ID, Stage.STARTED, False)
    assert instance.status == {"instanceId": "worker-a", "instanceState": "RUNNING"}
    assert instance.labels == {
        keys.REGION_LABEL: REGION,
        keys.ZONE_LABEL: ZONE,
        keys.INSTANCE_TYPE_LABEL: "n2-standard-4",
    }
    assert [(each.type, each.address) for each in instance.addresses] == [
        ("InternalIP", interface["networkIP"]),
        ("ExternalIP", interface["accessConfigs"][0]["natIP"]),
        ("InternalDNS", f"worker-a.{ZONE}.c.{PROJECT}.internal"),
        ("InternalDNS", f"worker-a.c.{PROJECT}.internal"),
        ("InternalDNS", "worker-a"),
    ]


async def test_a_stopped_instance_exists_and_has_no_external_address(project, backend):
    stopped = backend.add_instance("worker-a")
    stopped["status"] = "TERMINATED"
    del stopped["networkInterfaces"][0]["accessConfigs"][0]["natIP"]

    instance = await project.machine().find()
    assert (instance.state, instance.stage) == ("TERMINATED", Stage.STARTING)
    assert "ExternalIP" not in {each.type for each in instance.addresses}


async def test_a_fleet_is_read_by_pages_without_strangers_or_user_data(project, backend):
    for number in range(501):
        backend.add_instance(f"worker-{number}")
        backend.add_instance(f"other-{number}", "neighbour")
    for number in range(501):
        assert await project.machine(f"worker-{number}").find()
    assert backend.traffic.reads == {"instances.list": 2}
    assert "metadata" not in backend.exchanges[-1].query["fields"]


async def test_an_unlabelled_instance_is_a_machines_only_by_its_provider_id(project, backend):
    backend.add_instance("worker-a", None)
    machine = project.machine()
    with pytest.raises(InvalidConfiguration, match=f"no cluster's label.*kubernetes-io-cluster-{CLUSTER_ID}=owned"):
        await machine.create()

    machine.provider_id = PROVIDER_ID
    assert not (await machine.find()).marked


async def test_a_provisioned_machine_with_another_clusters_instance_says_so_and_never_deletes_it(project, backend):
    backend.add_instance("worker-a", "neighbour")
    machine = project.machine()
    machine.provider_id = PROVIDER_ID

    found = await machine.find()
    assert (found.marked, found.other_cluster) == (False, "neighbour")
    await machine.delete()
    assert backend.instance("worker-a")["status"] == "RUNNING"


async def test_the_provider_id_outranks_the_spec(project, backend):
    backend.add_instance("worker-a")
    machine = project.machine(projectID="elsewhere", zone=["malformed"])
    machine.provider_id = PROVIDER_ID
    assert (await machine.find()).provider_id == PROVIDER_ID


async def test_a_missing_project_is_no_proof_that_an_instance_is_gone(project, backend):
    machine = project.machine()
    await machine.create()
    backend.state.zones.clear()

    with pytest.raises(InvalidConfiguration, match=f"'projects/{PROJECT}' was not found"):
        await machine.terminate()


@pytest.mark.parametrize("status", [200, 302, 404])
async def test_a_proxys_page_is_no_proof_of_absence(project, backend, status):
    headers = {"Location": f"{backend.url}/login"}
    backend.impostors["/worker-a"] = lambda: web.Response(status=status, text="<html>No</html>", headers=headers)
    with pytest.raises(Transient, match="not in Google's format"):
        await project.machine().find()


async def test_a_stale_node_does_not_vouch_for_a_stranger_that_took_the_name(project, backend):
    machine = project.machine()
    project.env.vouched.add((await machine.create()).provider_id)
    await backend.destroy(PROVIDER_ID)
    backend.add_instance("worker-a", "neighbour")
    await project.restart()

    assert await machine.find() is None


async def test_a_reread_shows_every_address_and_wakes_the_machine(project, backend):
    instance, machine = backend.add_instance("worker-a"), project.machine()
    [first] = instance["networkInterfaces"]
    await machine.find()
    first |= {
        "ipv6Address": "fd20::1",
        "aliasIpRanges": [{"ipCidrRange": "127.1.0.1/32"}, {"ipCidrRange": "127.2.0.0/24"}],
    }
    instance["networkInterfaces"].append({"networkIP": "127.3.0.1", "ipv6AccessConfigs": [{"externalIpv6": "::1"}]})
    project.env.woken.clear()

    await project.provider.reread(machine.object)
    assert project.env.woken == ["worker-a"]
    assert [(each.type, each.address) for each in (await machine.find()).addresses if each.type != "InternalDNS"] == [
        ("InternalIP", first["networkIP"]),
        ("ExternalIP", first["accessConfigs"][0]["natIP"]),
        ("InternalIP", "fd20::1"),
        ("InternalIP", "127.1.0.1"),
        ("InternalIP", "127.3.0.1"),
        ("ExternalIP", "::1"),
    ]
