"""The rules for a GCPMachineProviderSpec, which need no call to Google.

They are upstream's defaults and verdicts, the spellings that mean the same, and how a control plane spreads over
failure domains. On GCP, a failure domain is a zone.
"""

import re

from nodesmith.api import keys
from nodesmith.api.core import Json
from nodesmith.api.findings import Severity
from nodesmith.providers.gcp.cluster import MAX_TAGS, MAX_USER_LABELS
from nodesmith.providers.gcp.machine_types import canonical
from nodesmith.providers.gcp.names import NAME, NAME_RULE
from nodesmith.providers.gcp.ownership import CLUSTER_ID_RULE, owner_key
from nodesmith.providers.gcp.spec import (
    IMAGE,
    USUAL_SECRET,
    ConfidentialCompute,
    GcpSpec,
    HostMaintenance,
    ProvisioningModel,
    RestartPolicy,
    Switch,
    boot_disks_without_auto_delete,
    region_of,
)
from nodesmith.specs.failure_domains import with_field, with_texts, without_fields
from nodesmith.specs.fields import Field
from nodesmith.specs.go_encoding import GoEncoding
from nodesmith.specs.model import lookup, text_at, without
from nodesmith.specs.rules import (
    USER_DATA_SECRET,
    Context,
    ControlPlaneRules,
    FailureDomains,
    Normalizer,
    Rules,
    Subject,
    expect_lower_case,
    fill,
    mappings_at,
    put,
    require_secrets,
    values_at,
)
from nodesmith.specs.tags import Shape, TagField

IMAGE_STEM = "projects/rhcos-cloud/global/images/rhcos-414-92-202307070025-0-gcp"
DISK_TYPES = ("pd-standard", "pd-ssd", "pd-balanced", "hyperdisk-balanced")
SEV_SERIES = ("n2d", "c2d", "c3d")
CONFIDENTIAL_SERIES: dict[str, tuple[str, ...]] = {
    ConfidentialCompute.ENABLED: SEV_SERIES,
    ConfidentialCompute.SEV: SEV_SERIES,
    ConfidentialCompute.SEV_SNP: ("n2d",),
    ConfidentialCompute.TDX: ("c3",),
}
# GCE takes the lower-case letters of every script.
LABEL_KEY, LABEL_VALUE = re.compile(r"[^\W\d_][-\w]{0,62}"), re.compile(r"[-\w]{0,63}")

LABELS = TagField("labels", Shape.MAP)
ENCODING = GoEncoding(GcpSpec)


SHIELDING = "shieldedInstanceConfig"
USUAL_SHIELDING = {
    "secureBoot": Switch.DISABLED.value,
    "virtualizedTrustedPlatformModule": Switch.ENABLED.value,
    "integrityMonitoring": Switch.ENABLED.value,
}
UNSHIELDED = {"virtualizedTrustedPlatformModule": Switch.DISABLED.value, "integrityMonitoring": Switch.DISABLED.value}


DOMAIN_PATHS = [("zone",)]


def default(spec: Json, context: Context) -> None:
    cluster = context.cluster_id
    fill(spec, "machineType", "t2a-standard-4" if context.arm else "n1-standard-4")
    fill(spec, "networkInterfaces", [{"network": f"{cluster}-network", "subnetwork": f"{cluster}-worker-subnet"}])
    if cluster:
        fill(spec, "tags", [f"{cluster}-worker"])
    fill(spec, "disks", [{"autoDelete": True, "boot": True, "sizeGb": 128}])
    for disk in spec["disks"]:
        fill(disk, "type", "pd-standard")
        if context.openshift or not disk["boot"]:
            disk.setdefault("autoDelete", False)
        if disk["boot"]:
            fill(disk, "image", f"{IMAGE_STEM}-{'aarch64' if context.arm else 'x86-64'}")
    for gpu in spec.get("gpus", [])[:1]:
        fill(gpu, "count", 1)
    spec.setdefault("userDataSecret", {"name": USER_DATA_SECRET})
    spec.setdefault("credentialsSecret", {"name": USUAL_SECRET})


def validate(spec: Field, subject: Subject, context: Context) -> None:
    for key in ("region", "machineType", "disks", "networkInterfaces"):
        spec[key].require()
    expect_lower_case(spec["machineType"])
    require_secrets(spec)
    spec["zone"].require()
    if (zone := spec["zone"].text) and not zone.startswith(spec["region"].text):
        spec["region"].refuse(f"does not contain the zone {zone}", f"did you mean `{region_of(zone)}`?")
    for interface in spec["networkInterfaces"]:
        interface["network"].require()
        interface["subnetwork"].require()
    for disk in spec["disks"]:
        if disk["sizeGb"]:
            disk["sizeGb"].between(16, 65536)
        if disk["type"]:
            disk["type"].one_of(DISK_TYPES)
        if disk["boot"] and not context.openshift:
            _boot_disk_off_openshift(disk["autoDelete"])
        _labels(disk["labels"])
    _names(spec, subject)
    _labels(spec["labels"])
    _scheduling(spec)
    _gpus(spec)
    _shielding(spec["shieldedInstanceConfig"])
    _confidentiality(spec)
    _service_accounts(spec["serviceAccounts"])


def check_unset(spec: Field, context: Context) -> None:
    """Ask for an image off OpenShift. The default is RHCOS, which can join nothing else."""
    images = [disk["image"] for disk in spec["disks"] if disk["boot"]] if spec["disks"] else [spec["disks"]]
    for image in images:
        if image or context.openshift:
            continue
        if context.offline:
            image.warn(
                "is not set: OpenShift then boots RHCOS, but any other cluster refuses the spec", "name an image"
            )
        else:
            image.refuse("is required, except on OpenShift", "name the image that your Nodes boot")


def on_demand(spec: Json) -> Json | None:
    """Return the on-demand variant of a spot or preemptible spec, or None for any other spec."""
    spot = (text_at(spec, "provisioningModel") or "").lower() == ProvisioningModel.SPOT.lower()
    if not (spot or str(lookup(spec, "preemptible")).lower() == "true"):
        return None
    # An E2 instance may terminate on maintenance only if it is preemptible.
    migrates = (text_at(spec, "machineType") or "").strip().lower().startswith("e2-")
    return without(spec, "provisioningModel", "preemptible", *(["onHostMaintenance"] if migrates else []))


def make_disposable(spec: Json) -> None:
    put(spec, "deletionProtection", None)
    for disk in mappings_at(spec, "disks"):  # a disk is kept unless the spec says otherwise
        put(disk, "autoDelete", True)


def _boot_disk_off_openshift(auto_delete: Field) -> None:
    if not auto_delete.given:
        auto_delete.warn("is not set: the disk is deleted with its Machine, except on OpenShift", "write true or false")
    elif not auto_delete:
        auto_delete.warn("is false, so each deleted Machine leaves a boot disk that is still billed", "write true")


def _names(spec: Field, subject: Subject) -> None:
    """Report names and tags that upstream admits and the launch refuses."""
    if subject.name and not NAME.fullmatch(subject.name):
        name = Field(None, ("metadata", "name"), spec.findings)
        name.report(Severity.UNWORKABLE, f"it becomes the instance's name, which must have {NAME_RULE}")
    if (cluster := subject.labels.get(keys.CLUSTER_LABEL)) and owner_key(cluster) is None:
        spec.report(Severity.UNWORKABLE, f"the cluster's id {cluster!r} {CLUSTER_ID_RULE}")
    for tag in spec["tags"]:
        if not NAME.fullmatch(tag.text):
            tag.report(Severity.UNWORKABLE, f"{tag.text!r} must have {NAME_RULE}")
    if len({(tag["parentID"].text, tag["key"].text) for tag in spec["resourceManagerTags"]}) > MAX_TAGS:
        spec["resourceManagerTags"].report(Severity.UNWORKABLE, f"may have at most {MAX_TAGS} keys")


def _labels(labels: Field) -> None:
    if len(labels) > MAX_USER_LABELS:
        labels.report(Severity.UNWORKABLE, f"may have at most {MAX_USER_LABELS} entries")
    for key, value in (labels.value or {}).items():
        if not (LABEL_KEY.fullmatch(key) and LABEL_VALUE.fullmatch(value)) or key + value != (key + value).lower():
            rule = "at most 63 lower-case letters, digits, - and _, and the key must begin with a letter"
            labels[key].report(Severity.UNWORKABLE, f"key and value must each have {rule}")


def _scheduling(spec: Field) -> None:
    spec["onHostMaintenance"].one_of(HostMaintenance)
    spec["restartPolicy"].one_of(RestartPolicy)
    spec["provisioningModel"].one_of([ProvisioningModel.SPOT])
    if spec["provisioningModel"] and spec["preemptible"]:
        spec["provisioningModel"].refuse("cannot be combined with preemptible", "remove one or the other")


def _gpus(spec: Field) -> None:
    gpus, built_in = spec["gpus"], spec["machineType"].text.startswith("a2-")
    if (gpus or built_in) and spec["onHostMaintenance"].text == HostMaintenance.MIGRATE:
        spec["onHostMaintenance"].refuse("an instance with GPUs cannot migrate", "write Terminate")
    if len(gpus) > 1:
        gpus.refuse("must have at most one entry")
    if gpus and built_in:
        gpus.refuse("cannot be added to an A2 type, which already has GPUs", "remove it")
    for gpu in gpus:
        gpu["type"].require()
        if gpu["type"].text == "nvidia-tesla-a100":
            gpu["type"].refuse("comes only with the A2 types", "name one as machineType, and remove gpus")


def _shielding(shielding: Field) -> None:
    tpm, monitoring = shielding["virtualizedTrustedPlatformModule"], shielding["integrityMonitoring"]
    for switch in (shielding["secureBoot"], tpm, monitoring):
        switch.one_of(Switch)
    if tpm.text == Switch.DISABLED and monitoring.text != Switch.DISABLED:
        tpm.refuse("is needed for integrity monitoring", "also set integrityMonitoring: Disabled")


def _confidentiality(spec: Field) -> None:
    technology, machine_type = spec["confidentialCompute"], spec["machineType"]
    technology.one_of(ConfidentialCompute)
    if series := CONFIDENTIAL_SERIES.get(technology.text):
        if spec["onHostMaintenance"].text != HostMaintenance.TERMINATE:
            spec["onHostMaintenance"].refuse("must be Terminate for a confidential instance")
        if machine_type.text.partition("-")[0] not in series:
            machine_type.refuse(f"must be of the series {', '.join(series)} for confidentialCompute {technology.text}")


def _service_accounts(accounts: Field) -> None:
    if accounts.value is None:  # an empty list says that none is meant
        accounts.warn("is not given, so Nodes may be unable to join", "give an email and scopes")
    elif len(accounts) > 1:
        accounts.refuse("must have exactly one entry")
    for account in accounts:
        account["email"].require()
        account["scopes"].require()


def _normalise(form: Json) -> None:
    form.setdefault("region", region_of(form["zone"]))
    form.setdefault("provisioningModel", ProvisioningModel.STANDARD.value)
    form[SHIELDING] = dict(form.get(SHIELDING, {}).items() - USUAL_SHIELDING.items())
    for disk in form["disks"]:
        # Webhooks have written `false` where a template has nothing, and that must replace no Machine.
        disk["autoDelete"] = disk.get("autoDelete") or None
        if image := IMAGE.fullmatch(disk.get("image", "")):
            disk["image"] = "/".join(filter(None, (image["project"], image["family"], image["name"])))


def _written_back(form: Json, _subject: Subject) -> list[str]:
    """Return the fields that a launch may have filled in.

    A launch writes all shielding options as Disabled where the image cannot have them.
    """
    return [SHIELDING] if form.get(SHIELDING) == UNSHIELDED else []


def _overlook(wanted: Json, form: Json, context: Context) -> None:
    """Drop the boot disk's `autoDelete` from a Machine's form if the template leaves it out.

    Off OpenShift, a launch writes `true` there.
    """
    if context.platform == "gcp" and context.platform_status:
        return
    disks = form.get("disks")
    for index in boot_disks_without_auto_delete(wanted):
        if isinstance(disks, list) and index < len(disks):
            disks[index].pop("autoDelete", None)


def _with_wanted_images(actual: Json, wanted: Json) -> Json:
    """Return a master's spec with the wanted images, so that a new image alone replaces no master."""
    actual_disks, wanted_disks = lookup(actual, "disks"), lookup(wanted, "disks")
    if not (isinstance(actual_disks, list) and isinstance(wanted_disks, list)):
        return actual
    if len(actual_disks) != len(wanted_disks):
        return actual
    disks = [
        with_field(disk, ("image",), lookup(wanted_disk, "image"))
        for disk, wanted_disk in zip(actual_disks, wanted_disks, strict=True)
    ]
    return with_field(actual, ("disks",), disks)


def _validate_control_plane(spec: Field, _has_domains: bool) -> None:
    if not lookup(spec.value, "targetPools"):
        spec["targetPools"].warn("is not set, which works only in a private cluster", "copy it from a Machine")


NORMALIZER = Normalizer(
    unordered=("tags", "scopes", "targetPools", "gcpMetadata", "resourceManagerTags"),
    spell_type=canonical,
    normalise=_normalise,
    written_back=_written_back,
    overlook=_overlook,
)


CONTROL_PLANE = ControlPlaneRules(
    failure_domains=FailureDomains(
        placed=lambda spec, domain, _context: with_texts(spec, domain, DOMAIN_PATHS),
        domain_of=lambda spec, _context: with_texts({}, spec, DOMAIN_PATHS),
        unplaced=lambda spec: without_fields(spec, DOMAIN_PATHS),
    ),
    comparable=_with_wanted_images,
    validate=_validate_control_plane,
)


def moving_image(spec: Json) -> object:
    boot_images = [text_at(disk, "image") or "" for disk in mappings_at(spec, "disks") if lookup(disk, "boot")]
    if not any("family/" in image.lower() for image in boot_images):
        return None
    return [boot_images, *values_at(spec, "projectID", "zone", "credentialsSecret")]


RULES = Rules(
    encoding=ENCODING,
    default=default,
    validate=validate,
    check_unset=check_unset,
    normalizer=NORMALIZER,
    on_demand=on_demand,
    type_field="machineType",
    in_place=LABELS,
    moving_image=moving_image,
    control_plane=CONTROL_PLANE,
    make_disposable=make_disposable,
    has_fixed_address=None,
    usual_credentials=USUAL_SECRET,
)
