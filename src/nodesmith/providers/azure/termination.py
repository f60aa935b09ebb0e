"""Deleting a Machine's VM, and then this cluster's resources of its name, whether or not a VM ever existed."""

from dataclasses import dataclass, replace

from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.provider import TERMINATING, Waiting
from nodesmith.providers.azure import disks, names, ownership
from nodesmith.providers.azure.deletions import Deletions
from nodesmith.providers.azure.errors import DISK_EXISTS, failure
from nodesmith.providers.azure.plan import LaunchPlan
from nodesmith.providers.azure.replies import DELETING, FAILED, AvailabilitySet, Disk, Nic, PublicIp, Resource, Vm
from nodesmith.providers.azure.resources import DISKS, NICS, PUBLIC_IPS, VMS, Target, same
from nodesmith.providers.azure.scope import Scope
from nodesmith.specs.model import text_at

SWEEP_RECHECK = 5
RESERVATION_RECHECK = 30
FAILURE_PAUSE = 60
STATUS = {"vmState": DELETING}
# Keys of the record's progress.
SENT = "deleteSent"
DISK_REFUSED = "diskRefused"  # the VM failed because a disk of its disk's name existed
KEPT_DISKS = "keptDisks"  # the suffixes of disks that were made to go with the VM, and that the user has since saved


@dataclass(frozen=True)
class Termination:
    """Takes the next step of one Machine's deletion, judging by Azure and by the record's progress."""

    scope: Scope
    machine: Machine
    deletions: Deletions

    async def step(self, vm_exists: bool) -> Waiting | None:
        return await self._delete_vm() if vm_exists else await self._sweep()

    @property
    def _vm(self) -> Target:
        return self.scope.group.one(VMS, self.machine.name)

    @property
    def _progress(self) -> dict[str, str]:
        return record.progress if (record := self.machine.record()) else {}

    @property
    def _kept(self) -> set[str]:
        return set(self._progress.get(KEPT_DISKS, "").split())

    @property
    def _had_vm(self) -> bool:
        """Whether a VM of the Machine's name is known to have been this cluster's. A providerID does not show that."""
        return SENT in self._progress or self.scope.has_joined(self.machine)

    @property
    def _attempt(self) -> int:
        return record.attempt if (record := self.machine.record()) else 0

    async def _delete_vm(self) -> Waiting:
        name, vms = self.machine.name, self.scope.fleet.vms
        vm = await vms.peek(name, name)
        if vm is None or vm.state != DELETING:
            # A listing may be minutes old: too old to say that no DELETE is under way, or whose the name is.
            vm = await vms.get(name, name, fresh=True)
        if vm is None or not self.scope.owns_vm(self.machine, vm):
            return Waiting(WaitReason.TERMINATING, "the VM is gone", recheck=0, status=STATUS)
        if (
            unnoted := (self._outliving(vm) | self._detached(vm)) - self._kept
        ):  # once the VM is gone, nothing else would tell
            progress = self._progress | {KEPT_DISKS: " ".join(sorted(self._kept | unnoted))}
            return Waiting(WaitReason.TERMINATING, "recording which disks to keep", recheck=0, progress=progress)
        if vm.state != DELETING:
            self._report_recent_failure(vm)
            await self.scope.account.delete(self._vm)
            vms.expect(name, name, lambda now: now != vm)
        progress = self._progress | {SENT: "true"}
        if vm.state == FAILED and vm.failure.problem.code == DISK_EXISTS:
            progress[DISK_REFUSED] = "true"
        return replace(TERMINATING, status=STATUS, progress=progress)

    def _outliving(self, vm: Vm) -> set[str]:
        """Return the suffixes of the disks that were made to go with the VM, and are now set to outlive it.

        There are none on a VM that we did not launch, or on Stack Hub, where Detach is just the default.
        """
        if not LaunchPlan.of(self.machine) or self.scope.settings.stack_hub:
            return set()
        outliving = vm.properties.storage_profile.outliving
        suffixes = (names.OS_DISK_SUFFIX, *disks.disposable_suffixes(self.machine))
        return {suffix for suffix in suffixes if names.disk(self.machine.name, suffix).lower() in outliving}

    def _detached(self, vm: Vm) -> set[str]:
        """Return the suffixes of the data disks that somebody took off the VM. A VM starts only with all of them."""
        if not self.machine.provisioned or SENT in self._progress:
            return set()
        attached = {disk.name.lower() for disk in vm.properties.storage_profile.data_disks}
        suffixes = disks.disposable_suffixes(self.machine)
        return {suffix for suffix in suffixes if names.disk(self.machine.name, suffix).lower() not in attached}

    def _report_recent_failure(self, vm: Vm) -> None:
        status = vm.failure
        if not (vm.state == FAILED and status.time and SENT in self._progress):
            return
        age = (self.scope.env.clock.now() - status.time).total_seconds()
        if age < FAILURE_PAUSE:
            error = failure("deleting the VM", status.problem, from_spec=False)
            raise replace(error, retry_after=FAILURE_PAUSE - age)

    async def _sweep(self) -> Waiting | None:
        """Delete what the VM left: its disks, NIC, public address and automatic availability set."""
        scope, machine = self.scope, self.machine
        existing = await scope.fleet.vms.peek(machine.name, machine.name)
        gone_vm = None if existing and not scope.owns_vm(machine, existing) else self._vm
        nic = await scope.account.get(scope.group.one(NICS, names.nic(machine.name)), Nic)
        # Of a VM that was lost before any controller of ours saw it, the NIC's tag may be the only evidence left.
        by_nic = not self._had_vm and machine.provisioned and nic is not None and scope.is_marked(machine, nic)
        # Disks are billed, so they do not wait for a NIC that Azure holds on to.
        disk_wait = await self._sweep_disks(gone_vm, had_vm=self._had_vm or by_nic)
        if disk_wait and by_nic:
            return disk_wait
        return await self._sweep_network(nic, gone_vm) or disk_wait or await self._sweep_sets(gone_vm)

    async def _sweep_disks(self, gone_vm: Target | None, *, had_vm: bool) -> Waiting | None:
        was_lost = self.machine.provisioned and SENT not in self._progress
        if was_lost and LaunchPlan.of(self.machine) and not self.scope.settings.stack_hub:
            return None  # Azure deletes the disks of our VMs with them, so whoever deleted this VM saved what is left
        # Except on Stack Hub, upstream's VMs take their disposable data disks along, and an edit of the spec adds none.
        known = LaunchPlan.of(self.machine) or self.scope.settings.stack_hub
        suffixes = [names.OS_DISK_SUFFIX, *(disks.disposable_suffixes(self.machine) if known else ())]
        had_disks = had_vm and DISK_REFUSED not in self._progress
        to_delete = (suffix for suffix in suffixes if suffix not in self._kept)
        waits = [await self._sweep_disk(suffix, gone_vm, had_disks=had_disks) for suffix in to_delete]
        return next(filter(None, waits), None)

    async def _sweep_disk(self, suffix: str, gone_vm: Target | None, *, had_disks: bool) -> Waiting | None:
        """Delete a disk that the Machine's VM left.

        `had_disks` says that a VM of this cluster's is known to have had disks of these names.
        """
        target = self.scope.group.one(DISKS, names.disk(self.machine.name, suffix))
        holds_data = suffix != names.OS_DISK_SUFFIX
        try:
            disk = await disks.read(self.scope, self.machine, target)
        except disks.Unreadable:
            # Azure deletes the disks of our own VMs with them, so one that is still there is somebody else's.
            left_by_vm = self.scope.settings.stack_hub or not (LaunchPlan.of(self.machine) or holds_data)
            if not (gone_vm and had_disks and left_by_vm):
                return None
            return _deleting(target) if await self.deletions.pursue(self.scope.account, target) else None
        if disk is None or not self._is_own_disk(disk, holds_data=holds_data, had_disks=had_disks):
            return None
        return await self._remove(target, disk, gone_vm)

    def _is_own_disk(self, disk: Disk, *, holds_data: bool, had_disks: bool) -> bool:
        if not LaunchPlan.of(self.machine):  # an installer's VM is older than its Machine, and may be untagged
            return had_disks or self.scope.is_marked(self.machine, disk)
        stack_hub = self.scope.settings.stack_hub
        was_ours = had_disks if stack_hub else ownership.is_claimed(disk)
        booted_from = self.machine.provisioned and not holds_data and was_ours
        return booted_from or disks.made_by_launch(disk, self.machine, stack_hub=stack_hub)

    async def _sweep_network(self, nic: Nic | None, gone_vm: Target | None) -> Waiting | None:
        scope, name = self.scope, self.machine.name
        nic_target = scope.group.one(NICS, names.nic(name))
        if nic and self._is_own(nic) and (wait := await self._remove(nic_target, nic, gone_vm)):
            return wait
        address_target = scope.group.one(PUBLIC_IPS, names.public_ip(scope.cluster, name))
        address = await scope.account.get(address_target, PublicIp)
        if address is None or not self._is_own(address):
            return None
        return await self._remove(address_target, address, None if nic else nic_target)

    def _is_own(self, found: Resource) -> bool:
        """Say whether a side resource is the Machine's.

        Installers and early releases of upstream left some resources untagged. Our own launches leave none.
        """
        return self.scope.is_marked(self.machine, found) or (self._had_vm and not LaunchPlan.of(self.machine))

    async def _remove(self, target: Target, found: Resource, gone_user: Target | None) -> Waiting | None:
        """Take the next step of deleting a resource.

        Return None if it is someone else's, or has been put to another use.
        """
        if self.scope.other_owner(self.machine, found):
            return None
        if found.user:
            return _detaching(target.name) if gone_user and same(found.user, gone_user.id) else None
        try:
            await self.deletions.pursue(self.scope.account, target, under_way=found.state == DELETING)
        except CloudError as error:
            if error.code != "NicReservedForAnotherVm":
                raise
            message = f"Azure reserves {target.name} for three minutes after it has refused a VM"
            return Waiting(WaitReason.TERMINATING, message, RESERVATION_RECHECK, STATUS)
        return _deleting(target)

    async def _sweep_sets(self, gone_vm: Target | None) -> Waiting | None:
        wait = None
        for found in await self._automatic_sets():
            if self.scope.other_owner(self.machine, found) or not self._is_own(found):
                continue
            if not (members := found.properties.virtual_machines):
                await self.scope.sets.delete(found.name)
            # Each Machine waits until the set has let go of its VM, so the last one finds it empty.
            if gone_vm and any(same(member.id, gone_vm.id) for member in members):
                wait = _detaching(found.name)
        return wait

    async def _automatic_sets(self) -> list[AvailabilitySet]:
        """Return the availability sets that the Machine's VMs may have been in.

        A set that the spec names is the user's.
        """
        plan, spec = LaunchPlan.of(self.machine), self.machine.provider_spec()
        if plan and not self._attempt:
            found = await self.scope.sets.read(plan.automatic_set) if plan.automatic_set else None
            return [found] if found else []
        named = text_at(spec, "availabilitySet") or ""
        if not plan and (named or text_at(spec, "zone")):
            return []
        # Upstream's launch, or an earlier attempt, named its set after a label that may have changed since.
        return [
            found
            for found in await self.scope.sets.listing()
            if self._is_automatic(found) and not same(found.name, named)
        ]

    def _is_automatic(self, found: AvailabilitySet) -> bool:
        if same(found.name, names.automatic_set(self.machine) or ""):
            return True
        return names.is_automatic_set(found.name, self.scope.cluster) and self.scope.is_marked(self.machine, found)


def _detaching(name: str) -> Waiting:
    return Waiting(WaitReason.TERMINATING, f"waiting for Azure to detach {name}", SWEEP_RECHECK, STATUS)


def _deleting(target: Target) -> Waiting:
    return Waiting(WaitReason.TERMINATING, f"waiting for Azure to delete {target.name}", SWEEP_RECHECK, STATUS)
