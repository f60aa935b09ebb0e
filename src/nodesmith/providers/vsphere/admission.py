"""Defaults and validation for VSphereMachineProviderSpec, as upstream's webhook applies them."""

from nodesmith.api.core import Json
from nodesmith.api.findings import Severity
from nodesmith.providers.vsphere import spec as model
from nodesmith.providers.vsphere.control_plane import CONTROL_PLANE
from nodesmith.providers.vsphere.spec import USUAL_SECRET, USUAL_USER_DATA
from nodesmith.specs.fields import Field
from nodesmith.specs.go_encoding import Always, GoEncoding, Pointer
from nodesmith.specs.model import lookup, text_at
from nodesmith.specs.rules import (
    USER_DATA_SECRET,
    Context,
    Normalizer,
    Rules,
    Subject,
    mappings_at,
    require_secrets,
)
from nodesmith.specs.tags import Shape, TagField

RECOMMENDED = {"numCPUs": 2, "memoryMiB": 2048, "diskGiB": 120}
RECOMMENDED_ELSEWHERE = {"numCPUs": 1, "memoryMiB": 1024, "diskGiB": 8}  # the others are what OpenShift needs
LONGEST_NAME = 80  # of a VM or a VM group
DISK_NAME = r"[a-zA-Z0-9]([-\w]{0,78}[a-zA-Z0-9])?"
TAG_ID = r"urn:vmomi:InventoryServiceTag:[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}:[^:]+"

TAG_IDS = TagField("tagIDs", Shape.NAMES)
ENCODING = GoEncoding(
    model.VSphereSpec,
    {
        model.VSphereSpec: {"credentialsSecret": Pointer[model.UserDataSecret]},
        model.DataDisk: {"name": Always[str]},
    },
)


def default(spec: Json, _context: Context) -> None:
    spec.setdefault("userDataSecret", {"name": USER_DATA_SECRET})
    spec.setdefault("credentialsSecret", {"name": USUAL_SECRET})


def validate(spec: Field, subject: Subject, context: Context) -> None:
    devices = spec["network"]["devices"]
    spec["template"].require()
    devices.require()
    require_secrets(spec)
    for entries, most in ((devices, 10), (spec["tagIDs"], 10), (spec["dataDisks"], 29)):
        if len(entries) > most:
            entries.refuse(f"must have at most {most} entries")
    for device in devices:
        device["networkName"].require()
    for tag in spec["tagIDs"]:
        tag.matches(TAG_ID, "of the form urn:vmomi:InventoryServiceTag:UUID:GLOBAL")
    for disk in spec["dataDisks"]:
        disk["name"].require()
        disk["name"].matches(DISK_NAME, "at most 80 letters and digits, with - and _ allowed between them")
        disk["sizeGiB"].between(1, 16384)
        disk["provisioningMode"].one_of(model.Provisioning)
    is_openshifts = context.openshift or spec["userDataSecret"]["name"].text == USER_DATA_SECRET
    for key, least in (RECOMMENDED if is_openshifts else RECOMMENDED_ELSEWHERE).items():
        if spec[key].number < least:
            spec[key].warn(f"is missing or below {least}, so Nodes may not start", f"give at least {least}")
    if (cores := spec["numCoresPerSocket"].number) > 0 and spec["numCPUs"].number % cores:
        spec["numCoresPerSocket"].warn("does not divide numCPUs, so vCenter may refuse the VM", "give a divisor")
    if spec["cloneMode"].text == model.CloneMode.LINKED and spec["diskGiB"]:
        spec["diskGiB"].warn("will be ignored: a linked clone keeps the template's size")
    _workspace(spec["workspace"])
    if len(subject.name) > LONGEST_NAME:
        name = Field(None, ("metadata", "name"), spec.findings)
        name.report(Severity.UNWORKABLE, f"it becomes the VM's name, which must have at most {LONGEST_NAME} characters")


def _workspace(workspace: Field) -> None:
    workspace["server"].require()
    if not workspace["datacenter"]:
        workspace["datacenter"].warn("is not set, which works only while the vCenter has just one", "add it")
    folder, root = workspace["folder"], f"/{workspace['datacenter'].text}/vm/"
    if folder and not folder.text.startswith(root):
        folder.refuse(f"must be an absolute path that begins with {root}")
    if len(workspace["vmGroup"].text.encode()) > LONGEST_NAME:
        workspace["vmGroup"].refuse(f"must have at most {LONGEST_NAME} characters")


def has_fixed_address(spec: Json) -> bool:
    return any(lookup(device, "ipAddrs") for device in mappings_at(spec, "network", "devices"))


def claims_addresses(spec: Json) -> bool:
    return any(lookup(device, "addressesFromPools") for device in mappings_at(spec, "network", "devices"))


def moving_image(spec: Json) -> object:
    if not (template := text_at(spec, "template")):
        return None
    place = [text_at(spec, "workspace", key) for key in ("server", "datacenter", "folder")]
    return [template, *place, lookup(spec, "credentialsSecret")]


RULES = Rules(
    encoding=ENCODING,
    default=default,
    validate=validate,
    type_field=None,
    normalizer=Normalizer(unordered=("tagIDs",)),
    in_place=TAG_IDS,
    moving_image=moving_image,
    control_plane=CONTROL_PLANE,
    make_disposable=None,
    has_fixed_address=has_fixed_address,
    claims_addresses=claims_addresses,
    usual_credentials=USUAL_SECRET,
    usual_user_data=USUAL_USER_DATA,
)
