"""The steps from a plan to a running VM: claim addresses, clone, join the VM group, power on.

Each step is chosen from the VM's state. A task only says when to look again, and why a step failed.
"""

from dataclasses import replace

from pyVmomi import vim

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, Transient
from nodesmith.cloud.inputs import read_user_data
from nodesmith.cloud.installed import installer_mark, installer_uid
from nodesmith.cloud.provider import Waiting
from nodesmith.providers.vsphere import power
from nodesmith.providers.vsphere.clone import ResolvedSpec, clone_spec, resolve
from nodesmith.providers.vsphere.errors import fault_error
from nodesmith.providers.vsphere.fleet import CLONE_NOTE, made_by_set
from nodesmith.providers.vsphere.guest import addressing, claims_condition, guest_for, wanted_claims
from nodesmith.providers.vsphere.ownership import CLUSTER_KEY
from nodesmith.providers.vsphere.scope import Scope
from nodesmith.providers.vsphere.soap import id_of, ref
from nodesmith.providers.vsphere.spec import VSphereSpec
from nodesmith.providers.vsphere.state import POWERED_OFF, LaunchPlan, Task, Vm
from nodesmith.providers.vsphere.task_memory import Step
from nodesmith.specs.model import invalid, parse_spec

READ_LAG = 30.0  # vCenter's reads do not lag, but a request may be on its way for this long
POWER_ON_PATIENCE = 120.0
STRAY_CLONE = Waiting(
    WaitReason.CLONE_IN_DOUBT,
    "the template is being cloned, perhaps for this Machine; waiting for the clone to finish",
    10,
)


class Launch:
    """Takes one Machine's launch a step further. Each reconcile makes a new one."""

    def __init__(self, scope: Scope, machine: Machine) -> None:
        self._scope = scope
        self._machine = machine
        self._notes = scope.task_memory.on(machine)
        self._installing = machine.uid == installer_uid(machine.name)

    async def plan(self) -> Json:
        """Resolve the spec, and return the plan to store before anything is cloned."""
        resolved = await self._resolve_spec()
        await self._user_data(resolved)  # if it is missing, wait here, with no launch in doubt
        # Every controller stores a phase before it launches. The installer stores nothing.
        if not (self._machine.status.phase or self._installing):
            self._notes.untried = True
        return resolved.plan.stored()

    async def advance(self) -> Waiting:
        """Take the next step, and return what the Machine now waits for."""
        fleet, machine, notes = self._scope.fleet, self._machine, self._notes
        if (plan := LaunchPlan.of(machine)) is None:
            raise Transient("the plan in status.providerStatus is damaged: delete the Machine")
        if notes.vm is None and (clone := await fleet.clone_of(machine)):
            if clone.running:
                return self._cloning()
            self._conclude(clone)
        notes.check_backoff()
        if notes.vm is None and not notes.untried and await fleet.has_stray_clone(plan):
            return STRAY_CLONE
        # Only now does finding no VM prove that no clone will make one.
        if not notes.untried and (vm := await fleet.vm_of(machine)):
            if not (await self._scope.evidence.of(machine, vm)).proven:
                return Waiting(WaitReason.CLONING, f"the VM {vm.name} was not made for this Machine; looking again", 1)
            return await self._start(plan, vm)
        return await self._clone(plan)

    async def _resolve_spec(self) -> ResolvedSpec:
        spec, lookups = parse_spec(VSphereSpec, self._machine.provider_spec()), self._scope.lookups
        if (await self._scope.soap.content()).about.apiType != "VirtualCenter":
            raise invalid("workspace.server", "is an ESXi host, and only a vCenter can clone")
        try:
            return await resolve(spec, lookups)
        except CloudError as error:
            if not isinstance(error, InvalidConfiguration) and not error.absent:
                raise
            # A remembered look-up must not fail a Machine whose spec is sound.
            lookups.answers.clear()
            return await resolve(spec, lookups)

    async def _user_data(self, resolved: ResolvedSpec) -> bytes:
        return await read_user_data(self._scope.env, self._machine, resolved.spec.user_data_secret.name)

    async def _clone(self, plan: LaunchPlan) -> Waiting:
        scope, machine, notes = self._scope, self._machine, self._notes
        resolved = await self._resolve_spec()
        if resolved.plan != plan:
            # With no progress noted, the controller plans anew once its doubt has lapsed.
            return Waiting(
                WaitReason.REPLANNING, "the spec, or a resource that it names, has changed", READ_LAG + 1, progress={}
            )
        await self._check_name(resolved)
        claims = wanted_claims(machine)
        bound = await scope.env.claim_addresses(machine, claims) if claims else {}
        if unbound := [f"{name} from {pool.kind} {pool.name}" for name, pool in claims.items() if name not in bound]:
            message = f"waiting for an IPAM controller to bind the IPAddressClaim {', '.join(unbound)}"
            return Waiting(WaitReason.WAITING_FOR_IP_ADDRESS, message, 120, condition=claims_condition(len(unbound)))

        cards = addressing(machine.name, resolved.spec.network.devices, bound)
        guest = guest_for(machine.name, machine.uid, await self._user_data(resolved), cards)
        # A VM that is annotated with its name is its Machine's alone, and the installer's are there to be adopted.
        annotation = installer_mark(scope.env.cluster_id) if self._installing else machine.name
        settings = {**guest.settings, CLUSTER_KEY: scope.env.cluster_id}
        request = clone_spec(resolved, annotation=annotation, uid=machine.uid, guest=settings, macs=guest.macs)
        was_untried = notes.untried
        notes.untried = False
        try:
            task = await scope.soap.call(resolved.template.ref.CloneVM_Task(resolved.folder, machine.name, request))
        except CloudError as error:
            notes.untried = was_untried and not error.may_have_acted
            if error.absent:
                scope.lookups.answers.clear()
            raise
        notes.clone, notes.clone_ended = task, False
        scope.feed.expect(task, machine.name)
        return self._cloning()

    async def _check_name(self, resolved: ResolvedSpec) -> None:
        """Raise InvalidConfiguration if something in the folder already has the Machine's name.

        vCenter would refuse the clone too. A MachineSet's names are random, so its first try leaves the check to
        vCenter.
        """
        if self._notes.untried and made_by_set(self._machine):
            return
        if await self._scope.fleet.namesake(resolved.folder, self._machine):
            raise InvalidConfiguration(
                f"the folder already holds something named {self._machine.name}, which is not this Machine's VM: "
                "choose another name, or let its Node join and adopt it with spec.providerID vsphere://<its BIOS UUID>"
            )

    def _cloning(self) -> Waiting:
        task = id_of(self._notes.clone)
        return Waiting(
            WaitReason.CLONING,
            "vCenter is cloning the template",
            status={"taskRef": task},
            progress={CLONE_NOTE: task},
            condition=claims_condition(0) if wanted_claims(self._machine) else None,
        )

    def _conclude(self, clone: Task) -> None:
        """Note the VM that an ended clone made, or raise the clone's fault."""
        notes = self._notes
        notes.clone_ended = True
        if clone.fault is None:
            notes.vm = clone.made
            return
        self._scope.lookups.answers.clear()
        error = fault_error("cloning the template", clone.fault, blames_spec=True)
        # The name may have been taken by an earlier try of our own, whose reply was lost.
        name_is_taken = isinstance(clone.fault, vim.fault.DuplicateName)
        notes.back_off(replace(error, ends_attempt=not name_is_taken))

    async def _start(self, plan: LaunchPlan, vm: Vm) -> Waiting:
        scope, machine, notes = self._scope, self._machine, self._notes
        scope.tagged(machine, vm)  # from now, so that a teardown finds even a VM that never starts
        if not vm.uuid:
            raise Transient("vCenter cannot read the VM's configuration: check its host and its datastore")
        # DRS applies a group's rules as it places the VM.
        if (joined := scope.grouped(machine, vm)) is None:
            return Waiting(WaitReason.JOINING_GROUP, "adding the VM to its VM group")
        if isinstance(joined, CloudError):
            raise joined
        if vm.power_state == POWERED_OFF and not await self._is_starting(vm):
            task = await scope.starts.submit(power.Start(ref(vim.Datacenter, plan.datacenter), vm.ref))
            scope.feed.expect(task, machine.name)
            notes.step = Step(WaitReason.POWERING_ON, task, scope.env.clock.monotonic())
        status = {"instanceId": vm.uuid, "instanceState": vm.power_state}
        if notes.step and notes.step.task:
            status["taskRef"] = id_of(notes.step.task)
        return Waiting(WaitReason.POWERING_ON, "vCenter is powering the VM on", status=status)

    async def _is_starting(self, vm: Vm) -> bool:
        """Say whether a power-on is under way. Raise if it has failed."""
        notes, clock = self._notes, self._scope.env.clock
        while (step := notes.step) and step.task:
            task = await self._scope.feed.task(step.task, self._machine.name)
            if task and task.running:
                return True
            outcome = power.verdict(task, vm.ref) if task else None
            if isinstance(outcome, CloudError):
                notes.step = None
                notes.back_off(outcome)
            notes.step = Step(WaitReason.POWERING_ON, outcome, clock.monotonic())
        # DRS starts a VM by a task that it does not name, so only time tells that this has failed.
        if step and clock.monotonic() - step.began >= POWER_ON_PATIENCE:
            notes.step = None
            notes.back_off(
                Transient("vCenter accepted the request to power the VM on, but it is still off: see the VM's tasks")
            )
        return step is not None
