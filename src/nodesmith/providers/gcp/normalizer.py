"""The spellings of a GCPMachineProviderSpec that mean the same."""

from nodesmith.api.core import Json
from nodesmith.providers.gcp.machine_types import canonical
from nodesmith.providers.gcp.spec import IMAGE, ProvisioningModel, Switch, open_boot_disks, region_of
from nodesmith.specs.rules import Context, Normalizer, Subject

SHIELDING = "shieldedInstanceConfig"
USUAL_SHIELDING = {
    "secureBoot": Switch.DISABLED.value,
    "virtualizedTrustedPlatformModule": Switch.ENABLED.value,
    "integrityMonitoring": Switch.ENABLED.value,
}
UNSHIELDED = {"virtualizedTrustedPlatformModule": Switch.DISABLED.value, "integrityMonitoring": Switch.DISABLED.value}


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
    """All shields are written as Disabled where the image cannot have them."""
    return [SHIELDING] if form.get(SHIELDING) == UNSHIELDED else []


def _overlook(wanted: Json, form: Json, context: Context) -> None:
    """Off OpenShift, a launch writes `true` where the template has nothing."""
    if context.platform == "gcp" and context.platform_status:
        return
    disks = form.get("disks")
    for index in open_boot_disks(wanted):
        if isinstance(disks, list) and index < len(disks):
            disks[index].pop("autoDelete", None)


NORMALIZER = Normalizer(
    unordered=("tags", "scopes", "targetPools", "gcpMetadata", "resourceManagerTags"),
    spell_type=canonical,
    normalise=_normalise,
    written_back=_written_back,
    overlook=_overlook,
)
