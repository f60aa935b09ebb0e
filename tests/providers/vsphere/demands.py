"""Which privileges a request needs, and on which objects, by the API reference. Nothing here reads nodesmith's table.

A method's own rule is the one that pyvmomi carries from the reference. The rules that the reference states in prose,
such as those for each field of a config spec, are written out here.
"""

import re
from typing import NamedTuple
from xml.etree import ElementTree

from pyVmomi import VmomiSupport, pbm  # noqa: F401  (importing pbm registers its methods)


class Entity(NamedTuple):
    type: str
    id: str


class Demand(NamedTuple):
    privilege: str
    entity: Entity


GLOBAL = Entity("Global", "global")  # tags, categories and the storage services are under no inventory object
CONFIG, TAGGING = "VirtualMachine.Config", "InventoryService.Tagging"
XSI_TYPE = "{http://www.w3.org/2001/XMLSchema-instance}type"
NAMESPACES = {"/sdk": "urn:vim25", "/pbm": "urn:pbm", "/vsanHealth": "urn:vsan"}
CONFIG_FIELDS = {
    "name": [f"{CONFIG}.Rename"],
    "annotation": [f"{CONFIG}.Rename", f"{CONFIG}.Annotation"],  # the reference names one, vCenter's own list the other
    "instanceUuid": [f"{CONFIG}.Settings"],
    "flags": [f"{CONFIG}.Settings"],
    "numCPUs": [f"{CONFIG}.CPUCount"],
    "numCoresPerSocket": [f"{CONFIG}.CPUCount"],
    "memoryMB": [f"{CONFIG}.Memory"],
    "extraConfig": [f"{CONFIG}.AdvancedConfig"],
    "vAppConfigRemoved": ["VApp.ApplicationConfig"],
    "deviceChange": [],
}
REST_OPERATIONS = {
    "POST session": "session.create",
    "DELETE session": "session.delete",
    "GET category": "tagging.category.list",
    "GET category/ID": "tagging.category.get",
    "POST category": "tagging.category.create",
    "DELETE category/ID": "tagging.category.delete",
    "GET tag/ID": "tagging.tag.get",
    "POST tag": "tagging.tag.create",
    "list-tags-for-category": "tagging.tag.list_tags_for_category",
    "list-attached-tags-on-objects": "tagging.tag_association.list_attached_tags_on_objects",
    "list-attached-objects-on-tags": "tagging.tag_association.list_attached_objects_on_tags",
    "attach-tag-to-multiple-objects": "tagging.tag_association.attach_tag_to_multiple_objects",
    "detach": "tagging.tag_association.detach",
    "upload": "NFC upload",
}
REST_PRIVILEGES = {
    "POST category": f"{TAGGING}.CreateCategory",
    "DELETE category/ID": f"{TAGGING}.DeleteCategory",
    "POST tag": f"{TAGGING}.CreateTag",
    "attach-tag-to-multiple-objects": f"{TAGGING}.AttachTag",
    "detach": f"{TAGGING}.AttachTag",
}


def operation_of(call):
    return REST_OPERATIONS.get(call.action, call.action)


def demands_of(call, is_template):
    """All but the System privileges, which every role has. `is_template` is asked about the source of a clone."""
    if call.url.path in NAMESPACES:
        request = parse(call.body)
        found = [*_declared(NAMESPACES[call.url.path], request), *_described(request, is_template)]
        return [demand for demand in found if not demand.privilege.startswith("System.")]
    found = [Demand(REST_PRIVILEGES[call.action], GLOBAL)] if call.action in REST_PRIVILEGES else []
    if call.action.startswith("attach"):
        found += [Demand(f"{TAGGING}.ObjectAttachable", Entity(**each)) for each in call.json()["object_ids"]]
    if call.action == "detach":
        found.append(Demand(f"{TAGGING}.ObjectAttachable", Entity(**call.json()["object_id"])))
    return found


def parse(body):
    """The element of the method that a SOAP request calls, with no namespaces in its tags."""
    request = ElementTree.fromstring(body).find("{*}Body")[0]
    for element in request.iter():
        element.tag = re.sub(r"\{.*\}", "", element.tag)
    return request


def entity_of(element):
    return Entity(element.get("type"), element.text)


def _declared(namespace, request):
    method = VmomiSupport.GetWsdlMethod(namespace, request.tag).info
    if method.privId not in (None, "None"):
        yield Demand(method.privId, entity_of(request.find("_this")) if namespace == "urn:vim25" else GLOBAL)
    for parameter in method.params:
        if parameter.privId:
            yield from (Demand(parameter.privId, entity_of(each)) for each in request.findall(parameter.name))


def _described(request, is_template):
    this = entity_of(request.find("_this"))
    match request.tag:
        case "CloneVM_Task":
            folder = entity_of(request.find("folder"))
            yield Demand(f"VirtualMachine.Provisioning.{'DeployTemplate' if is_template(this) else 'Clone'}", this)
            yield Demand("VirtualMachine.Inventory.CreateFromExisting", folder)
            yield Demand("Resource.AssignVMToPool", entity_of(request.find("spec/location/pool")))
            yield Demand("Datastore.AllocateSpace", entity_of(request.find("spec/location/datastore")))
            yield from _configuring(request.find("spec/config"), folder)
        case "ReconfigVM_Task":
            yield from _configuring(request.find("spec"), this)
        case "ImportVApp":
            yield from _creating(request.find("spec/configSpec"), entity_of(request.find("folder")))
        case "Destroy_Task":
            yield Demand(
                {"Folder": "Folder.Delete", "VirtualMachine": "VirtualMachine.Inventory.Delete"}[this.type], this
            )
        case "Rename_Task":
            yield Demand({"Folder": "Folder.Rename", "VirtualMachine": f"{CONFIG}.Rename"}[this.type], this)
        case "CnsDeleteVolume":
            yield Demand("Datastore.FileManagement", Entity("Datastore", "of the volume"))


def _configuring(config, vm):
    """A field that CONFIG_FIELDS lacks is a KeyError: look up what it needs."""
    for field in config:
        yield from (Demand(privilege, vm) for privilege in CONFIG_FIELDS[field.tag])
    for change in config.findall("deviceChange"):
        yield from (Demand(privilege, vm) for privilege in _device_privileges(change))
        yield from _assigning(change)


def _creating(config, folder):
    """Only some fields need their privilege when a VM is first made."""
    yield Demand("VirtualMachine.Inventory.Create", folder)
    if config.find("extraConfig") is not None:
        yield Demand(f"{CONFIG}.AdvancedConfig", folder)
    for change in config.findall("deviceChange"):
        if change.findtext("fileOperation"):
            yield Demand(f"{CONFIG}.AddNewDisk", folder)
        yield from _assigning(change)


def _device_privileges(change):
    operation, device = change.findtext("operation"), change.find("device")
    is_disk = device.get(XSI_TYPE) == "VirtualDisk"
    if operation == "remove":
        yield f"{CONFIG}.RemoveDisk" if is_disk else f"{CONFIG}.AddRemoveDevice"
        return
    yield f"{CONFIG}.EditDevice"
    if device.find("connectable") is not None:
        yield "VirtualMachine.Interact.DeviceConnection"
    if device.find("shares") is not None:
        yield f"{CONFIG}.Resource"
    if is_disk and operation == "edit":
        yield f"{CONFIG}.DiskExtend"
    elif is_disk:
        yield f"{CONFIG}.AddNewDisk" if change.findtext("fileOperation") else f"{CONFIG}.AddExistingDisk"
    elif operation == "add":
        yield f"{CONFIG}.AddRemoveDevice"


def _assigning(change):
    network = change.findtext("device/backing/network") or change.findtext("device/backing/port/portgroupKey")
    if network and change.findtext("operation") != "remove":
        yield Demand("Network.Assign", Entity("Network", network))
