"""nodesmith beside the Leases of OpenShift's Go controllers."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from nodesmith.api.core import INFRASTRUCTURES, Infrastructure, InfrastructureStatus
from nodesmith.api.machine import MACHINES
from nodesmith.clock import Clock
from nodesmith.controllers.state.settings import Approval, Settings
from nodesmith.deploy.objects import granting
from nodesmith.errors import UserError
from nodesmith.kube.client import connect
from nodesmith.kube.credentials import load_credentials
from nodesmith.kube.errors import ApiError, Forbidden
from nodesmith.kube.lease import LEASES, LeadershipLost, Lease, LeaseSpec, claim, read_lease, write_lease
from nodesmith.kube.permission import Permission
from nodesmith.operator.takeover import DURATION, LOOK_EVERY, RENEW_DEADLINE, RETRY_EVERY, LeaseObservation, Takeover
from nodesmith.operator.upstream_leases import APPROVER, BLOCKED_BY, LEASE_NAME, blocking_leases
from tests.support.clock import StillClock, eventually
from tests.support.cluster import Admin, controller_kubeconfig, install, name_of, until_allowed, write_account

NOW = datetime(2026, 1, 1, tzinfo=UTC)
SETS = "cluster-api-provider-machineset-leader"


def held(age, holder="go"):
    return Lease(spec=LeaseSpec(holder, 120, NOW - timedelta(seconds=age)))


# What was seen at first, what a second later, how many seconds after that we ask, and whether it blocks.
SIGHTINGS = {
    "a fresh Lease": (held(5), held(5), 0, True),
    "one that lapsed before we came": (held(121), held(121), 0, False),
    "one that lapses as we watch": (held(100), held(100), 20, False),
    "a released one": (held(5), held(5, ""), 0, False),
    "another nodesmith's": (held(5, "nodesmith/a"), held(5, "nodesmith/a"), 0, False),
    "one of a host called nodesmith": (held(5, "nodesmith_a"), held(5, "nodesmith_a"), 0, True),
    "one deleted under its holder": (held(5), None, 0, True),
    "a deleted one that would have lapsed": (held(5), None, 115, False),
    "one renewed by a slow clock": (held(999), held(990), 119, True),
    "one created by a slow clock": (None, held(990), 119, True),
    "one left by a slow clock": (held(999), held(990), 120, False),
    "one left by a fast clock": (held(-999), held(-999), 119, False),
}


@pytest.mark.parametrize(("first", "second", "later", "blocks"), SIGHTINGS.values(), ids=list(SIGHTINGS))
def test_what_blocks(first, second, later, blocks):
    assert LeaseObservation(first, 0).then(second, 1).blocks(NOW + timedelta(seconds=1 + later), 1 + later) == blocks


class Leader:
    """The takeover of one process, on a clock that moves only when the test says."""

    def __init__(self, client, namespace, identity, platform=None, **settings):
        self.clock, self.working, self.failure = StillClock(), False, None
        self._client, self._platform = client, platform
        takeover = Takeover(self, self.clock, Settings(namespace=namespace, **settings), identity, bool(platform))
        self.task = asyncio.create_task(takeover.lead(self._work))

    def __getattr__(self, name):
        if self.failure:
            raise self.failure
        return getattr(self._client, name)

    async def list(self, resource, **_):
        assert resource is INFRASTRUCTURES
        return [Infrastructure(status=InfrastructureStatus(platform=self._platform))]

    async def _work(self):
        self.working = True
        try:
            await asyncio.Future()
        finally:
            self.working = False

    async def rest(self):
        await eventually(lambda: self.task.done() or len(self.clock.timers) == 1 + self.working)
        return self.working

    async def after(self, seconds):
        """Whether it works once so much time has passed."""
        await self.rest()
        await self.clock.elapse(seconds)
        return await self.rest()


@pytest.fixture
async def lead(api_server, admin):
    await admin.create(LEASES, {"metadata": {"name": LEASE_NAME}})
    leaders = []
    async with connect(load_credentials(controller_kubeconfig(api_server)), Clock()) as shipped:

        def start(identity, client=shipped, **options):
            leaders.append(Leader(client, admin.namespace, identity, **options))
            return leaders[-1]

        yield start
        for leader in leaders:
            leader.task.cancel()
        await asyncio.gather(*(leader.task for leader in leaders), return_exceptions=True)
    await Admin(admin.client, APPROVER.namespace).delete(LEASES)


async def go_takes(admin, name, namespace=None, now=None):
    namespace = namespace or admin.namespace
    seen = await read_lease(admin.client, namespace, name)
    await write_lease(admin.client, namespace, name, seen, claim(seen, "go", 120, now or Clock().now()))


async def holders(admin):
    leases = [*await admin.list(LEASES), *await Admin(admin.client, APPROVER.namespace).list(LEASES)]
    return {name_of(each): each["spec"].get("holderIdentity") for each in leases if name_of(each) != LEASE_NAME}


async def test_it_waits_then_holds_is_inherited_from_and_stops_at_a_loss(admin, lead):
    async def blockers():
        annotations = (await admin.get(LEASES, LEASE_NAME))["metadata"].get("annotations", {})
        return annotations.get(BLOCKED_BY), [*map(str, await blocking_leases(admin.client, admin.namespace, now))]

    await go_takes(admin, SETS)
    await go_takes(admin, APPROVER.lease, APPROVER.namespace)
    first, now, live = lead("first", platform="AWS"), Clock().now(), [f"{admin.namespace}/{SETS}", str(APPROVER)]
    assert not await first.after(RETRY_EVERY)
    assert await blockers() == (",".join(live), live)
    assert await holders(admin) == {SETS: "go", APPROVER.lease: "go"}

    await first.clock.elapse(DURATION)
    assert await first.after(RETRY_EVERY)
    assert await blockers() == (None, [])
    jobs = ("aws", "machineset", "nodelink", "healthcheck")
    theirs = [f"cluster-api-provider-{job}-leader" for job in jobs] + [APPROVER.lease, "machine-api-operator"]
    theirs += ["cluster-autoscaler-operator-leader", "control-plane-machine-set-leader"]
    assert await holders(admin) == dict.fromkeys(theirs, "nodesmith/first")
    for _ in range(RENEW_DEADLINE // LOOK_EVERY + 1):
        assert await first.after(LOOK_EVERY)
    assert (await read_lease(admin.client, admin.namespace, SETS)).spec.renew_time == first.clock.now()

    first.task.cancel()
    await asyncio.wait([first.task])
    assert await holders(admin) == dict.fromkeys(theirs, "nodesmith/first")
    second = lead("second", platform="AWS")
    assert await second.rest()
    assert await holders(admin) == dict.fromkeys(theirs, "nodesmith/second")

    await go_takes(admin, SETS)
    assert not await second.after(LOOK_EVERY)
    with pytest.raises(LeadershipLost, match=f"took the Lease .*/{SETS}"):
        await second.task


@pytest.mark.parametrize("failure", [ApiError(0, "no answer"), Forbidden(403, "forbidden")], ids=str)
async def test_it_stops_well_before_leases_that_it_cannot_renew_lapse(lead, failure):
    leader = lead("leader", platform="GCP")
    assert await leader.rest()
    leader.failure = failure
    assert not await leader.after(DURATION / 2)
    with pytest.raises(LeadershipLost, match="could not be renewed"):
        await leader.task


@pytest.mark.parametrize(("leader_elect", "from_the_start"), [(True, True), (True, False), (False, False)])
async def test_a_passing_refusal_does_not_hide_a_go_controller(admin, lead, leader_elect, from_the_start):
    await go_takes(admin, SETS)
    leader = lead("leader", leader_elect=leader_elect)
    if not from_the_start:
        await leader.rest()
    for failure in (Forbidden(403, "forbidden"), None):
        leader.failure = failure
        assert not await leader.after(RETRY_EVERY)


async def test_a_request_that_is_never_answered_does_not_cost_the_lead(admin, lead, monkeypatch):
    leader = lead("leader", platform="AWS")
    assert await leader.rest()
    with monkeypatch.context() as patch:
        patch.setattr("nodesmith.operator.takeover.PATIENCE", 0.01)
        leader.request = lambda *_, **__: asyncio.Future()
        assert await leader.after(LOOK_EVERY)
        del leader.request
    assert await leader.after(RETRY_EVERY)
    assert (await read_lease(admin.client, admin.namespace, SETS)).spec.renew_time == leader.clock.now()


@pytest.mark.parametrize("approval", [Approval.NONE, Approval.SERVING])
async def test_the_approver_is_left_to_a_job_that_we_do_not_do(admin, lead, approval):
    await go_takes(admin, APPROVER.lease, APPROVER.namespace)
    assert await lead("leader", platform="AWS", approve_certificates=approval).after(LOOK_EVERY)
    assert (await holders(admin))[APPROVER.lease] == "go"
    assert await blocking_leases(admin.client, admin.namespace, Clock().now()) == []


async def test_a_role_that_knows_nothing_of_them_starts_and_creates_none(api_server, admin, lead, tmp_path, logs):
    await write_account(admin.client, api_server, admin.namespace, [], tmp_path / "config")
    account = {"kind": "ServiceAccount", "name": admin.namespace, "namespace": "kube-system"}
    permission = Permission(LEASES.group, LEASES.plural, ("get", "create", "patch"), admin.namespace)
    await install(admin.client, list(granting("leases", [permission], account)))
    await until_allowed(
        admin.client, account, namespace=admin.namespace, verb="get", group=LEASES.group, resource="leases"
    )
    async with connect(load_credentials(tmp_path / "config"), Clock()) as client:
        leader = lead("leader", client)
        assert await leader.after(LOOK_EVERY)
        assert (await holders(admin), logs) == ({}, [])

        await go_takes(admin, SETS)
        assert not await leader.after(LOOK_EVERY)


async def test_without_leader_election_it_still_yields_and_writes_no_lease(world):
    await world.kill()
    await go_takes(world.admin, SETS, now=world.clock.now() + timedelta(hours=1))
    machine = await world.add_machine("m1")
    world.start()
    event = await world.until_event("GoControllerActive")
    assert f"{SETS} is live" in event["message"]
    assert any(entry["event"] == event["message"] for entry in world.logs)
    assert (await world.admin.get(MACHINES, "m1"), world.backend.traffic.total()) == (machine, 0)

    world.clock.advance(DURATION)
    await world.until_phase("m1", "Provisioned")
    assert await holders(world.admin) == {SETS: "go"}

    await go_takes(world.admin, SETS, now=world.clock.now() + timedelta(hours=1))
    with pytest.raises(UserError, match="a Go controller took"):
        await world.until(lambda: False, step=1)
    with pytest.raises(UserError):
        await world.kill()
