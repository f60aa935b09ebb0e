"""The rules for AzureMachineProviderSpec.

They are upstream's defaults and verdicts, the spellings that mean the same, and what a control plane needs.
"""

import math
from decimal import Decimal

from nodesmith.api import keys
from nodesmith.api.core import Json
from nodesmith.api.findings import Severity
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.providers.azure import names
from nodesmith.providers.azure import spec as model
from nodesmith.providers.azure.permissions import is_latest_in_gallery, is_latest_in_marketplace
from nodesmith.providers.azure.spec import LONGEST_DISK_NAME, USUAL_SECRET, name_faults, stack_hub_faults
from nodesmith.specs.failure_domains import with_field, with_texts, without_fields
from nodesmith.specs.fields import Field
from nodesmith.specs.go_encoding import GoEncoding
from nodesmith.specs.model import has_key, lookup, parse_spec, text_at, without
from nodesmith.specs.rules import (
    USER_DATA_SECRET,
    Context,
    ControlPlaneRules,
    FailureDomains,
    Normalizer,
    Rules,
    Subject,
    fill,
    mappings_at,
    put,
    require_secrets,
    values_at,
)
from nodesmith.specs.tags import Shape, TagField

NANOS = 10**9
SUFFIXES = ("n", "u", "m", "", "k", "M", "G", "T", "P", "E")
# Below a subscription or a provider: pairs of type and name, of which the last may lack its name.
RESOURCE_ID = r"(?i)(azure://)?/+(subscriptions|providers)/+[^/]+(/+[^/]+)*/*"

CASELESS = (
    "location",
    "resourceGroup",
    "networkResourceGroup",
    "vnet",
    "subnet",
    "securityGroup",
    "publicLoadBalancer",
    "internalLoadBalancer",
    "availabilitySet",
    "capacityReservationGroupID",
    "managedIdentity",
)
NO_PRICE_CAP = -1.0

DOMAIN_PATHS = [("zone",), ("subnet",)]


def default(spec: Json, context: Context) -> None:
    fill(spec, "vmSize", "Standard_D4ps_V5" if context.arm else "Standard_D4s_V3")
    if not (spec.get("vnet") or spec["subnet"]):
        spec.update(vnet=f"{context.cluster_id}-vnet", subnet=f"{context.cluster_id}-worker-subnet")
    if not any(spec["image"].values()):
        spec["image"] = _gallery_image(context.cluster_id) if "securityProfile" in spec else _market_image(context)
    fill(spec.setdefault("userDataSecret", {}), "name", USER_DATA_SECRET)
    credentials = spec.setdefault("credentialsSecret", {})
    fill(credentials, "name", USUAL_SECRET)
    fill(credentials, "namespace", keys.DEFAULT_NAMESPACE)


def validate(spec: Field, subject: Subject, context: Context) -> None:
    spec["vmSize"].require()
    require_secrets(spec)
    spec["credentialsSecret"]["namespace"].require()
    if spec["vnet"] or spec["subnet"]:
        spec["vnet"].require()
        spec["subnet"].require()
    if spec["publicIP"] and context.private:
        spec["publicIP"].refuse("is not allowed in a cluster that has no public DNS zone", "remove it")
    if spec["spotVMOptions"].given and context.platform_status.get("cloudName") not in (None, "AzurePublicCloud"):
        spec["spotVMOptions"].warn("spot VMs may not be offered outside Azure's public cloud")
    spec["capacityReservationGroupID"].matches(RESOURCE_ID, "a resource id, which begins with /subscriptions/")
    spec["ultraSSDCapability"].one_of(model.Switch)
    _image(spec["image"])
    _os_disk(spec["osDisk"])
    _data_disks(spec["dataDisks"], subject)
    _security(spec["securityProfile"], spec["osDisk"]["managedDisk"]["securityProfile"]["securityEncryptionType"])
    _diagnostics(spec["diagnostics"]["boot"])
    _launch_rules(spec, subject, context)


def check_unset(spec: Field, context: Context) -> None:
    """Require an image on any cluster but OpenShift. The default is RHCOS, which can join nothing else."""
    image = spec["image"]
    if context.openshift or any(image.value.values()):
        return
    if context.offline:
        image.warn("is not set: OpenShift then boots RHCOS, but any other cluster refuses the spec", "name the image")
    else:
        image.refuse("is required, except on OpenShift", "name the image that your Nodes boot")


def on_demand(spec: Json) -> Json | None:
    """Return the spec without its spot options, or None if it has none."""
    return without(spec, "spotVMOptions") if has_key(spec, "spotVMOptions") else None


def make_disposable(spec: Json) -> None:
    """Set the data disks to be deleted with their VM."""
    for disk in mappings_at(spec, "dataDisks"):
        if lookup(disk, "deletionPolicy"):
            put(disk, "deletionPolicy", "Delete")


def has_fixed_address(spec: Json) -> bool:
    return text_at(spec, "natRule") is not None


def _quantity(price: Field) -> str:
    """Return a price in Kubernetes' canonical form, in which 0.05 is 50m."""
    if not (parts := model.QUANTITY.fullmatch(str(price.value).strip())):
        price.refuse(f"{price.value!r} is not a price in US dollars an hour, such as '0.05'")
        return ""
    if not (amount := math.ceil(Decimal(parts["number"]) * NANOS / model.DIVISORS[parts["suffix"]])):
        return "0"
    step = 0
    while amount % 1000 == 0 and step < len(SUFFIXES) - 1:
        amount, step = amount // 1000, step + 1
    has_exponent = "e" in parts["number"].lower() and SUFFIXES[step]
    return f"{amount}e{3 * step - 9}" if has_exponent else f"{amount}{SUFFIXES[step]}"


def _gallery_image(cluster: str) -> Json:
    gallery = f"/resourceGroups/{cluster}-rg/providers/Microsoft.Compute/galleries/gallery_{cluster.replace('-', '_')}"
    return {"resourceID": f"{gallery}/images/{cluster}-gen2/versions/latest"}


def _market_image(context: Context) -> Json:
    sku = "420-arm" if context.arm else "aro_420"
    return {"publisher": "azureopenshift", "offer": "aro4", "sku": sku, "version": "9.6.20251015"}


def _launch_rules(spec: Field, subject: Subject, context: Context) -> None:
    """Report the faults that upstream admits, and that a launch then refuses."""
    try:
        parsed = parse_spec(model.AzureSpec, spec.value)
    except InvalidConfiguration:
        return  # the other checks report this, field by field
    cluster = subject.labels.get(keys.CLUSTER_LABEL) or context.cluster_id
    faults = list(name_faults(subject.name, cluster, parsed)) if subject.name else []
    if context.platform_status.get("cloudName") == "AzureStackCloud":
        faults += stack_hub_faults(parsed)
    for fault in faults:
        if fault.spec_path:
            spec.at(fault.spec_path).report(Severity.UNWORKABLE, fault.problem)
        else:
            Field(None, fault.field, spec.findings).report(Severity.UNWORKABLE, fault.problem, "shorten it")


def _image(image: Field) -> None:
    image.fits(model.Image)
    if image["resourceID"] and (others := [key for key in image.value if key != "resourceID" and image[key]]):
        image["resourceID"].refuse("must stand alone", f"remove {', '.join(others)}")


def _os_disk(disk: Field) -> None:
    caching, ephemeral = disk["cachingType"], disk["diskSettings"]["ephemeralStorageLocation"]
    disk["diskSizeGB"].require()
    disk["diskSizeGB"].between(1, 32767)
    caching.one_of(model.Caching)
    ephemeral.one_of(model.EphemeralLocation)
    if ephemeral and caching.text != model.Caching.READ_ONLY:
        caching.refuse("must be ReadOnly for an ephemeral disk")


def _data_disks(disks: Field, subject: Subject) -> None:
    taken: set[tuple[str, object]] = set()
    for disk in disks:
        disk.fits(model.DataDisk)
        disk["deletionPolicy"].one_of(model.DeletionPolicy)
        if len(name := names.disk(subject.name, disk["nameSuffix"].text)) > LONGEST_DISK_NAME:
            disk["nameSuffix"].refuse(f"the disk's name {name!r} is over {LONGEST_DISK_NAME} characters long")
        for key in ("nameSuffix", "lun"):
            if (key, disk[key].value) in taken:
                disk[key].refuse(f"{disk[key].value!r} is taken by an earlier disk")
            taken.add((key, disk[key].value))


def _security(profile: Field, encryption: Field) -> None:
    settings = profile["settings"]
    settings.fits(model.SecuritySettings)
    if settings["securityType"].text != model.SecurityType.CONFIDENTIAL:
        if encryption:
            encryption.refuse("needs securityProfile.settings.securityType: ConfidentialVM")
        return
    encryption.require()
    uefi = settings["confidentialVM"]["uefiSettings"]
    uefi["virtualizedTrustedPlatformModule"].one_of([model.Switch.ENABLED])
    if encryption.text == model.Encryption.DISK_AND_GUEST_STATE:
        if profile["encryptionAtHost"]:
            profile["encryptionAtHost"].refuse(f"cannot be combined with {encryption.text}")
        if uefi["secureBoot"].text != model.Switch.ENABLED:
            uefi["secureBoot"].refuse(f"must be Enabled for {encryption.text}")


def _diagnostics(boot: Field) -> None:
    boot["storageAccountType"].one_of(model.DiagnosticsStorage)
    boot.fits(model.BootDiagnostics)
    if boot["storageAccountType"].text == model.DiagnosticsStorage.AZURE and boot["customerManaged"].given:
        boot["customerManaged"].refuse("is only for storageAccountType: CustomerManaged", "remove it")


def _normalise(form: Json) -> None:
    for key in form.keys() & CASELESS:
        form[key] = form[key].lower()
    form["applicationSecurityGroups"] = [name.lower() for name in form.get("applicationSecurityGroups", [])]
    form["image"] = {key: value.lower() for key, value in form["image"].items()}
    if form["image"].get("type") == "id":  # the resourceID says as much
        del form["image"]["type"]
    if "spotVMOptions" in form:
        form["spotVMOptions"].setdefault("maxPrice", NO_PRICE_CAP)
    form.setdefault("securityProfile", {}).setdefault("encryptionAtHost", False)


def _written_back(_form: Json, subject: Subject) -> list[str]:
    """Return the fields that the controller fills in on a Machine's spec."""
    master = subject.labels.get(keys.ROLE_LABEL) == "master"
    return ["location", "resourceGroup", "networkResourceGroup", *(["internalLoadBalancer"] if master else [])]


def _validate_control_plane(spec: Field, _has_domains: bool) -> None:
    if not lookup(spec.value, "internalLoadBalancer"):
        spec["internalLoadBalancer"].refuse("is required for the control plane", "copy it from a Machine")


TAGS = TagField("tags", Shape.MAP)
ENCODING = GoEncoding(model.AzureSpec, {model.SpotOptions: {"maxPrice": _quantity}})


NORMALIZER = Normalizer(
    unordered=("dataDisks", "applicationSecurityGroups"), normalise=_normalise, written_back=_written_back
)


# A failure domain is a zone, and may name a subnet.
CONTROL_PLANE = ControlPlaneRules(
    failure_domains=FailureDomains(
        placed=lambda spec, domain, _context: with_texts(spec, domain, DOMAIN_PATHS),
        domain_of=lambda spec, _context: with_texts({}, spec, DOMAIN_PATHS),
        unplaced=lambda spec: without_fields(spec, DOMAIN_PATHS),
    ),
    comparable=lambda actual, wanted: with_field(actual, ("image",), lookup(wanted, "image")),
    validate=_validate_control_plane,
)


def moving_image(spec: Json) -> object:
    if not (is_latest_in_gallery(spec) or is_latest_in_marketplace(spec)):
        return None
    return values_at(spec, "image", "location", "resourceGroup", "credentialsSecret")


RULES = Rules(
    encoding=ENCODING,
    default=default,
    validate=validate,
    check_unset=check_unset,
    normalizer=NORMALIZER,
    on_demand=on_demand,
    type_field="vmSize",
    in_place=TAGS,
    moving_image=moving_image,
    control_plane=CONTROL_PLANE,
    make_disposable=make_disposable,
    has_fixed_address=has_fixed_address,
    usual_credentials=USUAL_SECRET,
)
