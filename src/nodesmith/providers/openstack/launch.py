"""The steps from a plan to a server: volumes, ports and trunks, and last the one call that must not be repeated."""

import contextlib
import math
from dataclasses import dataclass, field, replace

from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, MissingInput, NoCapacity, NoHost, Transient
from nodesmith.cloud.provider import Environment, Waiting
from nodesmith.providers.openstack.account import path_of
from nodesmith.providers.openstack.claim import SERVER_NOTE, Claim, Evidence
from nodesmith.providers.openstack.cluster import ClusterSettings
from nodesmith.providers.openstack.errors import OVER_QUOTA
from nodesmith.providers.openstack.location import Location
from nodesmith.providers.openstack.lookups import Named
from nodesmith.providers.openstack.plan import LaunchPlan, make_plan
from nodesmith.providers.openstack.ports import find_floating_ip
from nodesmith.providers.openstack.scope import Scope
from nodesmith.providers.openstack.sdk import Request, Service
from nodesmith.providers.openstack.server import Server
from nodesmith.providers.openstack.spec import OpenStackSpec
from nodesmith.providers.openstack.termination import hidden_server, sweep
from nodesmith.providers.openstack.userdata import user_data_of
from nodesmith.specs.model import invalid, parse_spec

READ_LAG = 60.0  # Nova lists a server before it answers, but it may still be at work on a request that we gave up on
NO_HOST = "No valid host was found"
FAULT_LAG = 30.0  # Nova stores a failed build's state first, and its fault a moment later


@dataclass
class LaunchTracker:
    """Remembers, between passes, when a Machine's server was last asked for and last looked for.

    Nova takes no idempotency token. So a request is sent only if a read, begun well after any earlier request, found
    nothing.
    """

    sent_at: float
    looked_at: float = -math.inf
    found: list[Server] = field(default_factory=list)
    erred_at: dict[str, float] = field(default_factory=dict)  # by server id

    @property
    def doubt(self) -> float:
        """Return the seconds until a read that finds nothing can be believed."""
        return max(self.sent_at + READ_LAG - self.looked_at, 0)


async def plan_for(env: Environment, scope: Scope, location: Location, machine: Machine) -> LaunchPlan:
    spec = parse_spec(OpenStackSpec, machine.provider_spec())
    plan = await make_plan(machine.name, spec, location.marks, await ClusterSettings.read(env), scope.lookups)
    if plan.volumes and not await scope.account.offers(Service.CINDER):
        raise invalid("rootVolume" if spec.root_volume.size else "additionalBlockDevices", "this cloud has no Cinder")
    if spec.floating_ip:
        await find_floating_ip(scope.account, spec.floating_ip)
    await user_data_of(env, machine, spec)  # missing user data makes the Machine wait before anything is made
    return plan


class Launch:
    """Takes one Machine's launch as far as it can go in one pass."""

    def __init__(
        self, env: Environment, scope: Scope, location: Location, machine: Machine, tracker: LaunchTracker
    ) -> None:
        self._env = env
        self._scope = scope
        self._location = location
        self._machine = machine
        self._claim = Claim.of(machine)
        self._tracker = tracker

    async def advance(self) -> Waiting:
        if self._tracker.found:
            return await self._follow(self._tracker.found[0])
        if self._claim.noted:
            if self._tracker.doubt:
                return self._await_listing()
            raise Transient(f"the server {self._claim.noted} was deleted before it started", ends_attempt=True)
        if (plan := LaunchPlan.of(self._machine)) is None:
            raise Transient("the plan in status.providerStatus is damaged: delete the Machine")
        try:
            return await self._build(plan)
        except InvalidConfiguration as refusal:
            if self._tracker.doubt:
                return self._await_listing()
            raise await self._give_up(plan, refusal) from None

    async def _build(self, plan: LaunchPlan) -> Waiting:
        scope, machine = self._scope, self._machine
        user_data = await user_data_of(self._env, machine, parse_spec(OpenStackSpec, machine.provider_spec()))
        group_id = await scope.lookups.obtain_server_group(plan.group_name) if plan.group_name else plan.group_id
        # Volumes come first, so that the passes which wait for them need not look at the ports.
        volume_ids = await scope.volumes.obtain(machine, plan.volumes)
        if isinstance(volume_ids, Waiting):
            return volume_ids
        namesakes = await scope.ports.having("name", self._location.ports)
        if server := await hidden_server(scope, self._claim, namesakes):
            if server.deleting or server.status == "SOFT_DELETED":  # an earlier Machine's, of the same name
                message = f"the deleted server {server.id} still holds this Machine's ports"
                return Waiting(WaitReason.AWAITING_PORTS, message, preparing=True)
            return await self._follow(server)
        if self._tracker.doubt and any(port.device_id for port in namesakes):
            return self._await_listing()
        async with scope.building:
            port_ids = await scope.ports.obtain(plan.ports, (port for port in namesakes if not port.device_id))
            if self._tracker.doubt:
                return self._await_listing()
            body = plan.request(port_ids, volume_ids, group_id, user_data)
            request = Request("POST", Service.NOVA, "servers", body=body, of_spec=True)
            try:
                return _building(await self._create(request))
            except InvalidConfiguration:
                # The plan holds the group's name, so planning again would not show that its id was out of date.
                scope.lookups.forget()
                if plan.group_name and await scope.lookups.obtain_server_group(plan.group_name) != group_id:
                    raise MissingInput(f"the server group {plan.group_name!r} has just been replaced") from None
                raise

    async def _create(self, request: Request) -> str:
        try:
            server = await self._scope.account.fetch(request, "server", Named)
        except CloudError as error:
            if error.may_have_acted:
                self._tracker.sent_at = self._env.clock.monotonic()
                self._scope.fleet.expect_launch(self._claim)
            raise
        self._tracker.sent_at = self._env.clock.monotonic()
        self._scope.fleet.note_launch(self._claim, server.id)
        return server.id

    async def _follow(self, server: Server) -> Waiting:
        if server.status != "ERROR":
            return _building(server.id)
        server = await self._scope.fleet.with_fault(self._claim, server)
        now = self._env.clock.monotonic()
        if not server.fault.message and now - self._tracker.erred_at.setdefault(server.id, now) < FAULT_LAG:
            message = f"the server {server.id} is in ERROR; waiting for Nova to say why"
            return Waiting(WaitReason.LAUNCHING, message, FAULT_LAG / 5)
        if server.never_started and OVER_QUOTA.search(server.trouble):
            # Requests that come together all pass the API's check of the quota. Nova checks again once it has them.
            await self._scope.account.delete(Service.NOVA, path_of("servers", server.id))
            self._scope.fleet.expect_change(self._claim, server, lambda _: False)
            raise NoCapacity(server.trouble, ends_attempt=True)
        # The server is kept, for whoever looks into its fault, until the Machine is deleted.
        cause = NoHost if NO_HOST in server.trouble else InvalidConfiguration
        raise cause(server.trouble, ends_attempt=True)

    def _await_listing(self) -> Waiting:
        self._scope.fleet.expect_launch(self._claim)
        message = "a server may have just been requested; waiting for Nova to list it"
        return Waiting(WaitReason.LAUNCH_IN_DOUBT, message, self._tracker.doubt)

    async def _give_up(self, plan: LaunchPlan, refusal: InvalidConfiguration) -> CloudError:
        """Return the error that ends a refused launch, and clean up if the Machine is going to fail."""
        # A remembered look-up must not fail a Machine whose spec is sound, nor an old plan one that was corrected.
        self._scope.lookups.forget()
        with contextlib.suppress(InvalidConfiguration):
            if await plan_for(self._env, self._scope, self._location, self._machine) != plan:
                outdated = refusal.recast(MissingInput).with_hint("the next attempt uses the current spec")
                return replace(outdated, ends_attempt=True)
        # The Machine is about to fail, and its addresses and volumes would be held until somebody deleted it.
        with contextlib.suppress(CloudError):
            evidence = Evidence(self._env, self._machine, self._scope.marks)
            await sweep(self._scope, self._location, self._machine, evidence)
        return replace(refusal.recast(InvalidConfiguration), ends_attempt=True)


def _building(server_id: str) -> Waiting:
    return Waiting(WaitReason.LAUNCHING, f"Nova is building the server {server_id}", progress={SERVER_NOTE: server_id})
