"""The spellings of an AzureMachineProviderSpec that mean the same."""

from nodesmith.api import keys
from nodesmith.api.core import Json
from nodesmith.specs.rules import Normalizer, Subject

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
    master = subject.labels.get(keys.ROLE_LABEL) == "master"
    return ["location", "resourceGroup", "networkResourceGroup", *(["internalLoadBalancer"] if master else [])]


NORMALIZER = Normalizer(
    unordered=("dataDisks", "applicationSecurityGroups"), normalise=_normalise, written_back=_written_back
)
