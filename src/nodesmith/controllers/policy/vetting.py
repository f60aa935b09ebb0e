"""Holds each policy's fallback types against the cloud's catalogue, so that a mistake shows before a stock-out."""

from nodesmith.api import conditions
from nodesmith.api.core import Json
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import FALLBACK_USABLE, POLICIES, MachinePolicy, Section
from nodesmith.api.record import Substitute
from nodesmith.cloud.errors import CloudError, InvalidConfiguration
from nodesmith.controllers.policy.acceptance import governed
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.sets import stand_in
from nodesmith.kube.queue import Outcome, Retry, WorkQueue
from nodesmith.specs.fallback import vet
from nodesmith.wording import first_few


class FallbackVetting:
    def __init__(self, cluster: ClusterState, env: ClusterEnvironment) -> None:
        self._cluster = cluster
        self._env = env
        self.queue = WorkQueue("fallback", self._reconcile, cluster.clock, workers=2)
        cluster.policies.on_change(self._policy_changed)
        cluster.machine_sets.on_change(self._set_changed)

    def _policy_changed(self, old: MachinePolicy | None, new: MachinePolicy | None) -> None:
        if (old and old.spec) != (new and new.spec):
            self._wake_all()

    def _set_changed(self, old: MachineSet | None, new: MachineSet | None) -> None:
        if (old and (old.spec.template, old.metadata.labels)) != (new and (new.spec.template, new.metadata.labels)):
            self._wake_all()

    def _wake_all(self) -> None:
        for policy in self._cluster.policies:
            self.queue.add(policy.name)

    async def _reconcile(self, name: str) -> Outcome:
        cluster = self._cluster
        if (policy := cluster.policies.get(name)) is None:
            return None
        wanted, outcome = [], None
        if fallback := policy.spec.fallback:
            selected = sorted(filter(policy.selects, cluster.machine_sets), key=lambda each: each.name)
            try:
                objections = [
                    f"for MachineSet {machine_set.name}, {objection}"
                    for machine_set in governed(policy, Section.FALLBACK, selected, list(cluster.policies))
                    for objection in await self._objections(machine_set, fallback.instance_types)
                ]
            except CloudError as error:
                wanted = [conditions.unmet(FALLBACK_USABLE, "CatalogueUnavailable", f"{error} (retrying)")]
                outcome = Retry(error.retry_after or 0)
            else:
                refused = conditions.unmet(FALLBACK_USABLE, "TypeRefused", first_few(objections, "; "))
                wanted = [refused if objections else conditions.met(FALLBACK_USABLE)]
                if objections:
                    cluster.events.warning(POLICIES, policy, refused.reason, refused.message)

        def change(latest: MachinePolicy) -> Json | None:
            old = latest.status.conditions
            new = conditions.merged(old, wanted, cluster.clock.now(), () if wanted else (FALLBACK_USABLE,))
            return {"status": {"conditions": new}} if new != old else None

        await cluster.policies.update(policy, change, "status")
        return outcome

    async def _objections(self, machine_set: MachineSet, types: tuple[str, ...]) -> list[str]:
        machine, objections = stand_in(machine_set), []
        for name in types:
            try:
                plugin, provider = await self._env.provider_for(machine)
                if (rules := plugin.load_rules()).type_field is None:
                    return [f"{plugin.name} has no instance types"]
                await vet(provider, machine, Substitute(name.strip()), rules)
            except InvalidConfiguration as error:
                objections.append(f"{name} is passed over: {error}")
        return objections
