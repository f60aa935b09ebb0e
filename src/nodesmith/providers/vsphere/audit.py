"""What `nodesmith doctor` asks of vCenter: the session's privileges on all that a spec names, and its pool's limits."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from pyVmomi import vim

from nodesmith.api.machine import Machine
from nodesmith.cloud.audit import Answer, Quota, Verdict
from nodesmith.cloud.errors import Forbidden, InvalidConfiguration, Transient
from nodesmith.cloud.inputs import USER_DATA_KEY
from nodesmith.providers.vsphere import permissions as table
from nodesmith.providers.vsphere.guest import is_for_ignition
from nodesmith.providers.vsphere.lookups import Lookups
from nodesmith.providers.vsphere.scope import Scope
from nodesmith.providers.vsphere.soap import Ref, Soap, id_of, read, retrieve, traversal
from nodesmith.providers.vsphere.spec import VSphereSpec
from nodesmith.specs.model import parse_spec

NEEDS = table.TABLE.needs_of(installer=False)
SCOPES = {need.permission: need.scope for need in NEEDS if need.permission}
ON_EACH_VM = {need.permission for need in NEEDS if need.scope == table.FOLDER and need.operation != table.CLONE}
# OpenShift's manual has a least role for the Machine API which lacks these, though upstream's clones are like ours.
DISPUTED = tuple(f"VirtualMachine.Config.{name}" for name in ("EditDevice", "Rename", "Resource", "AddNewDisk"))
DISPUTE = "not held: vCenter's reference requires it, but OpenShift's role omits it; test it with `doctor --launch`"
SESSION_ENDED = "vCenter ended the session while its privileges were being read"
MEMORY_LIMIT, MEMORY_USED = "config.memoryAllocation.limit", "summary.quickStats.hostMemoryUsage"


@dataclass
class _Objects:
    """The objects that a spec names, as far as the account can find them."""

    by_scope: dict[str, list[Ref]] = field(default_factory=dict)
    sample_vm: Ref | None = None  # one of the cluster's VMs in the folder, which shows whether its role propagates
    problem: Verdict | None = None  # the verdict on reading, if a look-up failed

    @contextlib.contextmanager
    def looking_for(self, what: str) -> Iterator[None]:
        """Record a refused or failed look-up of `what` in `problem`, and carry on."""
        try:
            yield
        except Forbidden:
            self.problem = Verdict(Answer.REFUSED, f"on {what}")
        except InvalidConfiguration:
            self.problem = self.problem or Verdict(Answer.UNCHECKED, f"{what} does not exist, or is hidden")


async def try_privileges(scope: Scope, machine: Machine, privileges: Collection[str]) -> dict[str, Verdict]:
    """Return a verdict on each privilege, for the objects that the Machine's spec names."""
    spec = parse_spec(VSphereSpec, machine.provider_spec())
    objects = await _objects_of(spec, scope.lookups)
    try:
        objects.sample_vm = await _cluster_vm(scope, objects.by_scope.get(table.FOLDER, ()))
        named = (entity for entities in objects.by_scope.values() for entity in entities)
        held = await _held(scope.soap, {*named, *filter(None, [objects.sample_vm])})
    except Forbidden:
        unasked = Verdict(Answer.UNCHECKED, f"vCenter tests privileges only for an account that has {table.READ}")
        unreadable = Verdict(Answer.REFUSED, "on an object that the spec names")
        return {privilege: unreadable if privilege == table.READ else unasked for privilege in privileges}
    excuses = await _excuses(scope, machine, spec, objects)
    return {privilege: _verdict(privilege, objects, held, excuses.get(privilege)) for privilege in privileges}


async def memory_quotas(scope: Scope, machine: Machine, memory_mib: int) -> list[Quota]:
    """Return the memory limit of the spec's resource pool, and of each pool above it. Beyond one, VMs are swapped."""
    workspace = parse_spec(VSphereSpec, machine.provider_spec()).workspace
    pool = await scope.lookups.pool(await scope.lookups.datacenter(workspace.datacenter), workspace.resource_pool)
    await read(scope.soap, pool, "name")  # raises Forbidden, where `retrieve` would show no limit
    upwards = traversal(vim.ResourcePool, "parent", repeated=True)
    wanted = {vim.ResourcePool: (MEMORY_LIMIT, MEMORY_USED)}
    return [
        Quota(
            name="resource pool memory limit (MiB)",
            place=id_of(limited_pool),
            limit=properties[MEMORY_LIMIT],
            used=properties.get(MEMORY_USED, 0),
            each=memory_mib,
        )
        for limited_pool, properties in (await retrieve(scope.soap, [pool], wanted, upwards, with_starts=True)).items()
        if properties.get(MEMORY_LIMIT, -1) >= 0
    ]


def _verdict(privilege: str, objects: _Objects, held: Mapping[Ref, Collection[str]], excuse: str | None) -> Verdict:
    if (needed_on := SCOPES.get(privilege)) is None:
        return Verdict(Answer.UNCHECKED, "only the installer needs it")
    if needed_on == table.GLOBAL:
        return Verdict(Answer.UNCHECKED, "vCenter checks it on each tag, and tests privileges only on its inventory")
    if privilege == table.READ and objects.problem:
        return objects.problem
    if not (entities := objects.by_scope.get(needed_on)):
        return Verdict(Answer.UNCHECKED, f"it is needed on {needed_on}, which cannot be found from the spec")
    if all(privilege in held.get(entity, ()) for entity in entities):
        if privilege in ON_EACH_VM and objects.sample_vm and privilege not in held.get(objects.sample_vm, ()):
            return Verdict(Answer.REFUSED, "on a VM in the VM folder: let the folder's role propagate")
        return Verdict(Answer.GRANTED)
    if excuse:
        return Verdict(Answer.UNCHECKED, excuse)
    return Verdict(Answer.REFUSED, "on a network" if needed_on == table.NETWORKS else f"on {needed_on}")


async def _objects_of(spec: VSphereSpec, lookups: Lookups) -> _Objects:
    objects, workspace = _Objects(), spec.workspace
    datacenter = None
    found = objects.by_scope
    with objects.looking_for("the datacenter"):
        datacenter = await lookups.datacenter(workspace.datacenter)
    if datacenter is None:
        return objects
    found[table.IN_SIGHT] = [datacenter.ref]
    with objects.looking_for("the VM folder or the template"):
        folder = await lookups.folder(datacenter, workspace.folder)
        found[table.FOLDER] = [folder]
        found[table.TEMPLATE] = [(await lookups.template(datacenter, folder, spec.template)).ref]
    with objects.looking_for(table.DATASTORE):
        found[table.DATASTORE] = [await lookups.datastore(datacenter, workspace.datastore)]
    with objects.looking_for("the resource pool, its cluster, a network or its switch"):
        pool = await lookups.pool(datacenter, workspace.resource_pool)
        found[table.POOL] = [pool]
        owner = await lookups.owner(pool)
        names = [device.network_name for device in spec.network.devices]
        found[table.NETWORKS] = [(await lookups.network(owner, name))[0] for name in names]
        found[table.CLUSTER] = [owner]
        for name in names:
            await lookups.card_backing(owner, name)
    return objects


async def _cluster_vm(scope: Scope, folders: Collection[Ref]) -> Ref | None:
    """Return one of the cluster's VMs in these folders, if there is any."""
    if not folders:
        return None
    wanted = {vim.VirtualMachine: ("name", "config.template")}
    inside = await retrieve(scope.soap, folders, wanted, traversal(vim.Folder, "childEntity"))
    by_name = {
        properties.get("name", ""): vm for vm, properties in inside.items() if not properties.get("config.template")
    }
    return next((by_name[name] for name in sorted(by_name) if name.startswith(f"{scope.env.cluster_id}-")), None)


async def _held(soap: Soap, entities: Collection[Ref]) -> dict[Ref, set[str]]:
    """Return the privileges on each entity. Asked of the session, they include those that come by the user's groups."""
    if not entities:
        return {}
    content = await soap.content()
    if (session := (await read(soap, content.sessionManager, "currentSession")).get("currentSession")) is None:
        raise Transient(SESSION_ENDED)
    request = content.authorizationManager.HasPrivilegeOnEntities(list(entities), session.key, sorted(SCOPES))
    held = {
        answer.entity: {privilege.privId for privilege in answer.privAvailability if privilege.isGranted}
        for answer in await soap.call(request)
    }
    if not any(held.values()):  # the answer for a session that has ended
        raise Transient(SESSION_ENDED)
    return held


async def _excuses(scope: Scope, machine: Machine, spec: VSphereSpec, objects: _Objects) -> dict[str, str]:
    """Return, for each privilege whose lack need not stop this Machine, the reason why."""
    excuses = dict.fromkeys(DISPUTED, DISPUTE)
    if spec.data_disks:
        del excuses["VirtualMachine.Config.AddNewDisk"]
    for template in objects.by_scope.get(table.TEMPLATE, ()):
        if (await read(scope.soap, template, "config.template")).get("config.template"):
            excuses[table.CLONE_VM] = "not held, and not needed: the template is marked as one"
        else:
            excuses[table.DEPLOY_TEMPLATE] = "not held, and not needed: the template is an ordinary VM"
    secret = await scope.env.secret(machine.namespace, spec.user_data_secret.name) or {}
    if is_for_ignition(secret.get(USER_DATA_KEY, b"")):
        excuses[table.CONFIGURE_VAPP] = "not held, and needed only if the user data is for cloud-init"
    return excuses
