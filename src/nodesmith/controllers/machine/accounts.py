"""Looks for a Machine's instance, and believes its absence only in the account where it was seen."""

import contextlib
from dataclasses import dataclass

from nodesmith.api import keys
from nodesmith.api.machine import Machine
from nodesmith.api.record import Existence, Record
from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.provider import Access, Instance, Provider
from nodesmith.controllers.machine import ownership, transitions
from nodesmith.controllers.state.accounts import absence_disputed, wrong_account
from nodesmith.controllers.state.cluster import ClusterState, instance_key, is_paused
from nodesmith.controllers.state.environment import ClusterEnvironment

MAY_HAVE_LAUNCHED = (Existence.IN_DOUBT, Existence.SEEN, Existence.GONE)


@dataclass(frozen=True)
class Reading:
    """What a read of the cloud showed, and in which account."""

    instance: Instance | None  # None: it is absent, and that can be believed
    access: Access


class Accounts:
    """Knows which accounts the Machines have recorded, so that a Machine with no record can go by the others'."""

    def __init__(self, cluster: ClusterState, env: ClusterEnvironment) -> None:
        self._cluster = cluster
        self._env = env
        # Machines' names by cluster and credentials, and then by account. A status may be another cluster's.
        self._recorded: dict[tuple[str, str], dict[str, set[str]]] = {}
        self._entries: dict[str, tuple[str, Access]] = {}  # by name: the cluster, and the rest
        self._opened: dict[str, str] = {}  # by credentials: the account that they opened last
        self._unrecorded: set[str] = set()  # Machines that have had an instance, in an account that nobody noted
        cluster.machines.on_change(self._machine_changed)

    async def read(self, machine: Machine, record: Record, provider: Provider) -> Reading:
        """Look for the instance. Raises WrongAccount or AbsenceDisputed if the answer says nothing about it."""
        instance = await provider.find(machine)
        # This reads the Secret, which fails if it has changed since before the cloud was asked.
        access = await provider.access(machine)
        self._note(access)
        if instance is None:
            require_account(record, access.account)
            if not record.account:
                await self._check_absence(machine, access)
        elif instance.account != access.account:  # it was remembered from before an edit of the Secret
            raise wrong_account(access.account, instance.account, "the instance was last seen")
        elif not self._is_same_instance(machine, instance):
            require_account(record, access.account)
        return Reading(instance, access)

    def _sharing(self, access: Access) -> dict[str, set[str]]:
        """Return the names of this cluster's Machines that have these credentials, by their recorded account."""
        return self._recorded.get((self._env.cluster_id, access.credentials), {})

    def _is_same_instance(self, machine: Machine, instance: Instance) -> bool:
        """Say whether this is the Machine's very instance, and no namesake. If so, any account's name will do."""
        same = instance_key(instance.provider_id) == instance_key(machine.spec.provider_id)
        return same and ownership.is_proven(self._env, machine, instance)

    def _note(self, access: Access) -> None:
        """When credentials begin to open another account, have all their Machines look again."""
        if self._opened.setdefault(access.credentials, access.account) != access.account:
            self._opened[access.credentials] = access.account
            for names in self._sharing(access).values():
                for name in names:
                    self._env.wake(name)

    async def _check_absence(self, machine: Machine, access: Access) -> None:
        """Judge the absence of an instance that has no recorded account, by the other Machines and by the Nodes."""
        recorded = set(self._sharing(access)) or await self._accounts_moved_to(access)
        for account in sorted(recorded):
            if account != access.account:
                raise wrong_account(access.account, account, "other Machines with these credentials are")
        if self._has_ready_node(machine):
            raise absence_disputed(access, "the instance, but its Node is Ready")
        if machine.provisioned and not access.account:
            raise absence_disputed(access, "the instance, which may be in another account")
        if not recorded and await self._misses_a_ready_machine(access):
            raise absence_disputed(access, "the instances of other Machines, whose Nodes are Ready")

    async def _accounts_moved_to(self, access: Access) -> set[str]:
        """Return the other accounts of Machines that now use these credentials, as after a Secret was renamed."""
        # One Machine of each owner is asked, so that the cost does not grow with the fleet.
        samples: dict[tuple[str, str], Machine] = {}
        for name, (cluster_id, recorded) in self._entries.items():
            elsewhere = cluster_id == self._env.cluster_id and recorded.account != access.account
            if elsewhere and (other := self._cluster.machines.get(name)):
                samples.setdefault((recorded.account, (other.controller or other).uid), other)
        accounts = set()
        for (account, _owner), other in samples.items():
            if await self._provider_if_sharing(other, access):
                accounts.add(account)
        return accounts

    async def _misses_a_ready_machine(self, access: Access) -> bool:
        """Try the credentials on a Machine that is known to run. One is enough, since they open a single account."""
        for name in sorted(self._unrecorded):
            other = self._cluster.machines.get(name)
            if other is None or not self._has_ready_node(other):
                continue
            if provider := await self._provider_if_sharing(other, access):
                # Where calls name the account, one identity may see into both.
                instance = await provider.find(other)
                return instance is None or instance.account != access.account
        return False

    async def _provider_if_sharing(self, machine: Machine, access: Access) -> Provider | None:
        with contextlib.suppress(CloudError):  # ours have just worked, so credentials that fail are not the same
            _, provider = await self._env.provider_for(machine)
            if (await provider.access(machine)).credentials == access.credentials:
                return provider
        return None

    def _has_ready_node(self, machine: Machine) -> bool:
        return (node := self._cluster.node_of(machine)) is not None and node.ready

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        if old:
            self._forget(old.name)
        if new is None or is_paused(new):
            return
        record = new.record() or transitions.unknown()
        if record.existence is Existence.FOREIGN or is_abandoned(new, record):
            return
        if record.account and record.existence in MAY_HAVE_LAUNCHED:
            cluster_id = record.proof.cluster if record.proof else ownership.claimed_cluster(new, record)
            self._entries[new.name] = cluster_id, Access(record.account, record.credentials)
            by_account = self._recorded.setdefault((cluster_id, record.credentials), {})
            by_account.setdefault(record.account, set()).add(new.name)
        elif new.provisioned:
            self._unrecorded.add(new.name)

    def _forget(self, name: str) -> None:
        self._unrecorded.discard(name)
        if entry := self._entries.pop(name, None):
            cluster_id, access = entry
            by_account = self._recorded[cluster_id, access.credentials]
            by_account[access.account].remove(name)
            if not by_account[access.account]:
                del by_account[access.account]


def is_abandoned(machine: Machine, record: Record) -> bool:
    """Say whether the user has given up on the Machine's account. If none is recorded, any id does."""
    named = machine.metadata.annotations.get(keys.ABANDON_ACCOUNT_ANNOTATION, "")
    return bool(named) and record.account in ("", named)


def require_account(record: Record, account: str) -> None:
    if record.account and account != record.account:
        raise wrong_account(account, record.account, "this Machine is")
