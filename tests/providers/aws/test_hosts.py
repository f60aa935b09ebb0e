"""Dedicated hosts, the user's own and those allocated for one Machine."""

import pytest

from nodesmith.cloud.errors import Forbidden, InvalidConfiguration, NoCapacity, Transient
from tests.providers.aws.ec2 import REGION, ZONE
from tests.providers.aws.wire import Refusal
from tests.support.backend import CLUSTER_ID

CLUSTER_TAG = f"kubernetes.io/cluster/{CLUSTER_ID}"


def on_host(cloud, **dedicated_host):
    host = {"affinity": "DedicatedHost", "dedicatedHost": dedicated_host}
    return cloud.machine(placement={"region": REGION, "tenancy": "host", "host": host})


@pytest.fixture
def machine(cloud):
    allocation = {"tags": [{"name": "licence", "value": "7"}]}
    return on_host(cloud, allocationStrategy="Dynamic", dynamicHostAllocation=allocation)


async def test_a_users_host_is_marked_shared_and_survives(cloud, backend):
    host = backend.add_host({})
    machine = on_host(cloud, id=host.id)

    await machine.create()
    await machine.delete()

    assert backend.sent("RunInstances")[0]["Placement"] == {"Tenancy": "host", "Affinity": "host", "HostId": host.id}
    assert host.tags == {CLUSTER_TAG: "shared"}
    assert await backend.leftovers() == [host.id]


@pytest.mark.parametrize("may_list_hosts", [True, False])
async def test_a_users_host_survives_a_later_machine_that_adopts_its_instance(cloud, backend, may_list_hosts):
    """The first Machine lost its finalizer, and was made again with a dynamic host."""
    if not may_list_hosts:
        backend.role = set(backend.roles["openshift-newest"])
    host = backend.add_host({CLUSTER_TAG: "shared"})
    backend.add_instance("worker-a", Placement={"HostId": host.id})
    cloud.clock.advance(60)
    machine = on_host(cloud, allocationStrategy="Dynamic")

    cloud.env.vouched.add((await machine.create()).provider_id)
    await machine.delete()

    assert await backend.leftovers() == [host.id]


async def test_a_users_host_that_cannot_be_tagged_is_used_all_the_same(cloud, backend):
    backend.refusals["CreateTags"] = Refusal("UnauthorizedOperation", "No.", 403)

    assert await on_host(cloud, id=backend.add_host({}).id).create()


async def test_a_dynamic_host_lives_as_long_as_its_machine(machine, backend):
    await machine.create()

    (host,) = backend.ec2.hosts.values()
    assert host.tags == {"Name": machine.name, CLUSTER_TAG: "owned", "licence": "7"}
    assert (host.request["AvailabilityZone"], host.request["AutoPlacement"]) == (ZONE, "off")
    assert machine.status["dedicatedHost"]["id"] == host.id
    assert backend.sent("RunInstances")[0]["Placement"]["HostId"] == host.id

    await machine.delete()
    assert await backend.leftovers() == []


async def test_a_crash_while_reads_lag_allocates_no_second_host(cloud, machine, backend):
    backend.faults.read_lag = 4
    await machine.plan()
    await cloud.provider.launch(machine.object)
    await cloud.restart()

    await machine.create()

    assert len(backend.sent("AllocateHosts")) > 1
    assert len(backend.ec2.hosts) == 1


@pytest.mark.parametrize("remembered", ["spec", "plan", "id"])
async def test_a_host_that_never_had_an_instance_is_released_by_any_one_clue(machine, backend, remembered):
    neighbour = backend.add_host({"Name": "worker-b", CLUSTER_TAG: "owned"})
    foreign = backend.add_host({"Name": machine.name, "kubernetes.io/cluster/another": "owned"})
    backend.faults.no_capacity = True
    with pytest.raises(NoCapacity):
        await machine.create()
    if remembered != "spec":
        machine.spec = backend.plain_spec()
    if remembered != "plan":
        del machine.status["nodesmith"]
    if remembered != "id":
        del machine.status["dedicatedHost"]
    else:
        backend.ec2.hosts[machine.status["dedicatedHost"]["id"]].tags.clear()

    await machine.delete()

    assert await backend.leftovers() == [neighbour.id, foreign.id]


async def test_a_host_for_an_earlier_plan_is_exchanged(machine, backend):
    await machine.plan()
    await machine.launch()
    machine.spec["instanceType"] = "m5.large"
    await machine.plan()

    await machine.create()

    hosts = [(host.request["InstanceType"], host.state) for host in backend.ec2.hosts.values()]
    assert hosts == [("m6i.xlarge", "released"), ("m5.large", "available")]


async def test_a_machine_that_fails_keeps_no_host(machine, backend):
    backend.refusals["RunInstances"] = Refusal("InvalidBlockDeviceMapping", "The volume is smaller than its snapshot")

    with pytest.raises(InvalidConfiguration) as raised:
        await machine.create()

    assert raised.value.ends_attempt
    assert [host.state for host in backend.ec2.hosts.values()] == ["released"]


async def test_a_host_that_is_lost_before_the_launch_is_replaced_by_the_next_attempt(machine, backend):
    await machine.plan()
    await machine.launch()
    backend.ec2.hosts[machine.status["dedicatedHost"]["id"]].state = "permanent-failure"

    with pytest.raises(Transient) as raised:
        await machine.launch()
    assert raised.value.ends_attempt
    machine.status["nodesmith"]["attempt"] += 1
    await machine.create()

    assert [host.state for host in backend.ec2.hosts.values()] == ["released", "available"]


async def test_deletion_waits_for_the_release(machine, backend):
    await machine.create()
    squatter = backend.add_instance("squatter", Placement={"HostId": machine.status["dedicatedHost"]["id"]})

    with pytest.raises(Transient, match=r"cannot be released yet.*Occupied"):
        await machine.delete()

    squatter.state = "terminated"
    await machine.delete()
    assert await backend.leftovers() == []


async def test_a_recorded_host_that_ec2_has_forgotten_blocks_nothing(machine):
    machine.status["dedicatedHost"] = {"id": "h-0000000000000dead"}

    assert await machine.terminate() is None


@pytest.mark.parametrize("role", ["least", "openshift-newest"])
async def test_a_token_that_a_shortage_of_hosts_spent_is_given_up(cloud, machine, backend, role):
    backend.role, backend.ec2.no_hosts = set(backend.roles[role]), True
    with pytest.raises(NoCapacity):
        await machine.create()
    backend.ec2.no_hosts = False
    machine.spec["placement"]["host"]["dedicatedHost"]["dynamicHostAllocation"]["tags"][0]["value"] = "8"

    for ends_attempt in (False, True):
        with pytest.raises(Transient) as raised:
            await machine.launch()
        assert raised.value.ends_attempt is ends_attempt
        cloud.clock.advance(cloud.provider.read_lag)


class TestWithoutDescribeHosts:
    @pytest.fixture(autouse=True)
    def _role(self, backend):
        backend.role = set(backend.roles["openshift-newest"])

    @pytest.fixture
    async def adopted(self, machine, backend):
        machine.provider_id = await backend.launch_as_upstream(machine.name, "", "", CLUSTER_ID)
        machine.status["dedicatedHost"] = {"id": next(iter(backend.ec2.hosts))}
        return machine

    async def test_a_host_lives_as_long_as_its_machine(self, cloud, machine, backend):
        await machine.create()
        await machine.delete()
        await machine.delete()

        assert [host.state for host in backend.ec2.hosts.values()] == ["released"]
        assert {permission for permission, _ in cloud.env.gone_without} == {"ec2:DescribeHosts"}

    async def test_an_adopted_machines_host_is_released(self, adopted, backend):
        await adopted.delete()

        assert await backend.leftovers() == []

    @pytest.mark.parametrize(
        ("generation", "restored", "recorded"), [(1, False, True), (2, False, False), (1, True, False)]
    )
    async def test_an_unrecorded_host_is_recorded_only_if_the_spec_cannot_have_changed(
        self, machine, backend, generation, restored, recorded
    ):
        provider_id = await backend.launch_as_upstream(machine.name, "", "", CLUSTER_ID)
        machine.generation, machine.provider_id = generation, provider_id if restored else ""

        status = (await machine.find()).status

        assert status.get("dedicatedHost") == ({"id": next(iter(backend.ec2.hosts))} if recorded else None)

    async def test_a_host_that_only_a_copied_status_names_is_left_and_named(self, cloud, machine, backend):
        host = backend.add_host({"kubernetes.io/cluster/another": "owned"})
        machine.status["dedicatedHost"] = {"id": host.id}

        await machine.delete()

        assert await backend.leftovers() == [host.id]
        assert host.id in cloud.env.gone_without[-1][1]

    @pytest.mark.parametrize("then", ["create", "delete"])
    async def test_a_host_whose_id_was_lost_is_found_by_its_token(self, cloud, machine, backend, then):
        await machine.plan()
        await cloud.provider.launch(machine.object)
        await cloud.restart()

        await getattr(machine, then)()

        assert [host.state for host in backend.ec2.hosts.values()] == ["available" if then == "create" else "released"]

    async def test_a_host_for_an_earlier_plan_is_exchanged(self, machine, backend):
        await test_a_host_for_an_earlier_plan_is_exchanged(machine, backend)

    async def test_a_machine_that_fails_keeps_no_host(self, machine, backend):
        await test_a_machine_that_fails_keeps_no_host(machine, backend)

    async def test_deletion_waits_for_the_release(self, machine, backend):
        await test_deletion_waits_for_the_release(machine, backend)

    @pytest.mark.parametrize("error", [NoCapacity, Forbidden])
    async def test_a_machine_that_got_no_host_is_deleted(self, machine, backend, error):
        backend.ec2.no_hosts = True
        if error is Forbidden:
            backend.role = set(backend.roles["openshift-4.17"])
        with pytest.raises(error):
            await machine.create()

        await machine.delete()

        assert not backend.ec2.hosts

    async def test_a_deletion_buys_no_host_once_a_shortage_has_passed(self, machine, backend):
        backend.ec2.no_hosts = True
        with pytest.raises(NoCapacity):
            await machine.create()
        backend.ec2.no_hosts = False

        await machine.delete()

        assert not backend.ec2.hosts

    async def test_a_host_that_a_deletion_bought_is_released_though_ec2_denies_it_at_first(self, machine, backend):
        backend.faults.read_lag = 60
        await machine.plan()
        with pytest.raises(Transient, match="NotFound"):
            await machine.terminate()

        machine.cloud.clock.advance(60)

        assert await machine.terminate() is None
        assert await backend.leftovers() == []

    async def test_an_adopted_machines_host_that_no_status_names_is_reported(self, cloud, adopted):
        del adopted.status["dedicatedHost"]

        await adopted.delete()

        assert f"{adopted.name} may be left" in cloud.env.gone_without[-1][1]

    async def test_an_unanswered_allocation_for_an_earlier_plan_is_reported(self, cloud, machine, backend):
        backend.refusals["AllocateHosts"] = Refusal("InternalError", "Oops.", 500)
        with pytest.raises(Transient):
            await machine.create()
        backend.refusals.clear()
        machine.spec["instanceType"] = "m5.large"
        await machine.plan()

        await machine.launch()

        assert f"{machine.name} may be left" in cloud.env.gone_without[-1][1]

    async def test_a_host_is_released_only_once(self, machine, backend):
        await machine.create()
        await machine.delete()
        backend.ec2.released_code = "Client.InvalidHostState"

        assert await machine.terminate() is None

    async def test_a_host_that_stays_unusable_is_exchanged(self, cloud, machine, backend):
        await machine.plan()
        await machine.launch()
        backend.ec2.hosts[machine.status["dedicatedHost"]["id"]].state = "permanent-failure"

        for ends_attempt in (False, True):
            with pytest.raises(Transient) as raised:
                await machine.launch()
            assert raised.value.ends_attempt is ends_attempt
            cloud.clock.advance(600)
        machine.status["nodesmith"]["attempt"] += 1
        await machine.create()

        assert [host.state for host in backend.ec2.hosts.values()] == ["released", "available"]

    async def test_an_unexplained_refusal_to_release_holds_a_deletion_for_a_time(self, cloud, machine, backend):
        await machine.create()
        await machine.delete()
        await cloud.restart()
        backend.ec2.released_code = "Client.InvalidHostState"
        with pytest.raises(Transient):
            await machine.terminate()

        cloud.clock.advance(3600)

        assert await machine.terminate() is None
        assert machine.status["dedicatedHost"]["id"] in cloud.env.gone_without[-1][1]
