"""The steps of a deletion: power off, detach what is not the VM's own, leave the VM group, destroy."""

from collections.abc import Sequence

from pyVmomi import vim

from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.api.record import Existence
from nodesmith.cloud.errors import MissingInput, Transient
from nodesmith.cloud.provider import Waiting
from nodesmith.providers.vsphere.disks import Storage, foreign_disks
from nodesmith.providers.vsphere.errors import fault_error
from nodesmith.providers.vsphere.fleet import ENDING_NOTE, ending_uuid
from nodesmith.providers.vsphere.guest import has_claimed, wanted_claims
from nodesmith.providers.vsphere.launch import STRAY_CLONE
from nodesmith.providers.vsphere.scope import Scope
from nodesmith.providers.vsphere.soap import Ref, Request, id_of
from nodesmith.providers.vsphere.state import POWERED_OFF, LaunchPlan, Task, Vm, bios_uuid
from nodesmith.providers.vsphere.task_memory import Step

DOING = {
    WaitReason.POWERING_OFF: "powering the VM off",
    WaitReason.DETACHING_VOLUMES: "detaching disks that are not the VM's own",
    WaitReason.DESTROYING: "destroying the VM",
}
LOOK_AGAIN = Waiting(WaitReason.DESTROYING, "the VM has just changed; looking again", 1)


class Termination:
    """Takes one Machine's deletion a step further. Each reconcile makes a new one."""

    def __init__(self, scope: Scope, machine: Machine) -> None:
        self._scope = scope
        self._machine = machine
        self._notes = scope.task_memory.on(machine)

    async def end_vm(self) -> Waiting:
        """Take the next step towards destroying the VM, and return what the Machine now waits for."""
        scope, machine = self._scope, self._machine
        scope.stop_tagging(machine)
        if (vm := await scope.own_vm(machine)) is None:
            return LOOK_AGAIN
        # The task is read before the VM, so that the VM shows whatever the task did.
        step, last = self._notes.step, None
        if step and step.task and step.name in DOING:
            last = await scope.feed.task(step.task, machine.name)
            if last and last.running:
                return _waiting(step, vm)
        if (next_step := await self._next_step(vm)) is None:
            return LOOK_AGAIN
        name, request = next_step
        if step and step.name == name:
            self._raise_failure(name, last)
        # Once the VM has gone, a search by the providerID would find its copies. Powering off has usually stored this.
        if name == WaitReason.DESTROYING and bios_uuid(machine) and vm.instance_uuid not in ("", ending_uuid(machine)):
            return Waiting(WaitReason.DESTROYING, "recording which VM is to be destroyed", 0, progress=_ending(vm))
        # An error from the group is no obstacle: vCenter forgets dead VMs.
        if name == WaitReason.DESTROYING and scope.grouped(machine, vm) is None:
            return Waiting(WaitReason.LEAVING_GROUP, "removing the VM from its VM group")
        task = await scope.soap.call(request)
        scope.feed.expect(task, machine.name)
        self._notes.step = Step(name, task, scope.env.clock.monotonic())
        return _waiting(self._notes.step, vm)

    async def end_rest(self) -> Waiting | None:
        """Finish a deletion with no VM in sight: make sure that none is on its way, and let go of the addresses."""
        scope, machine, record = self._scope, self._machine, self._machine.record()
        scope.stop_tagging(machine)
        scope.stop_grouping(machine)
        if record and record.existence is Existence.IN_DOUBT and not self._notes.untried:
            if (clone := await scope.fleet.clone_of(machine)) and clone.running:
                return Waiting(WaitReason.CLONING, "waiting for the clone to finish, so that its VM can be destroyed")
            if clone is None and (plan := LaunchPlan.of(machine)) and await scope.fleet.has_stray_clone(plan):
                return STRAY_CLONE
            if await scope.fleet.vm_of(machine):
                return LOOK_AGAIN
        await self._release_addresses()
        return None

    async def _next_step(self, vm: Vm) -> tuple[WaitReason, Request] | None:
        if (storage := await self._scope.storage.submit(vm.ref)) is None:
            self._scope.feed.forget(vm.ref)
            return None
        return step_to_destroy(vm.ref, storage, (vm.name, self._machine.name))

    def _raise_failure(self, name: WaitReason, last: Task | None) -> None:
        """Raise the error of the last task, if it failed.

        A failed task matters only while its step is still to be taken.
        """
        notes = self._notes
        if last and last.fault is not None:
            notes.step = Step(name, None, 0)
            notes.back_off(fault_error(DOING[name], last.fault))
        notes.check_backoff()

    async def _release_addresses(self) -> None:
        claimed = has_claimed(self._machine)
        if not (claimed or wanted_claims(self._machine)):
            return
        try:
            await self._scope.env.release_addresses(self._machine)
        except MissingInput as error:
            # A Machine that never got past the missing permission must not be held by it.
            if claimed or error.code != "Forbidden":
                raise


def step_to_destroy(vm: Ref, storage: Storage, names: Sequence[str]) -> tuple[WaitReason, Request]:
    """Choose the next step towards destroying a VM. `names` are those that the VM's own disks may be called after."""
    if storage.power_state != POWERED_OFF:
        return WaitReason.POWERING_OFF, vm.PowerOffVM_Task()
    if not storage.devices:
        raise Transient(
            "vCenter cannot read the VM's disks, which may include persistent volumes: check its host and datastore"
        )
    # vCenter deletes every disk that is attached to a VM which it destroys.
    if foreign := foreign_disks(storage.devices, storage.vmx_file, names):
        changes = [vim.vm.device.VirtualDeviceSpec(operation="remove", device=disk) for disk in foreign]
        return WaitReason.DETACHING_VOLUMES, vm.ReconfigVM_Task(vim.vm.ConfigSpec(deviceChange=changes))
    return WaitReason.DESTROYING, vm.Destroy_Task()


def _waiting(step: Step, vm: Vm) -> Waiting:
    status = {"taskRef": id_of(step.task)}
    return Waiting(step.name, f"vCenter is {DOING[step.name]}", status=status, progress=_ending(vm))


def _ending(vm: Vm) -> dict[str, str] | None:
    return {ENDING_NOTE: vm.instance_uuid} if vm.instance_uuid else None
