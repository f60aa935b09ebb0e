"""The spellings of an AWSMachineProviderConfig that mean the same."""

from nodesmith.api.core import Json
from nodesmith.providers.aws.spec import ConfidentialCompute, InterfaceType, Market, Tenancy
from nodesmith.specs.rules import Normalizer


def _normalise(form: Json) -> None:
    form.setdefault("marketType", Market.SPOT.value if "spotMarketOptions" in form else Market.ON_DEMAND.value)
    form.setdefault("networkInterfaceType", InterfaceType.ENA.value)
    form.setdefault("placement", {}).setdefault("tenancy", Tenancy.DEFAULT.value)
    form.setdefault("cpuOptions", {}).setdefault("confidentialCompute", ConfidentialCompute.DISABLED.value)
    # Of a name that is given twice, the first value is used.
    form["tags"] = {tag["name"]: tag.get("value", "") for tag in reversed(form.get("tags", []))}


NORMALIZER = Normalizer(
    unordered=("securityGroups", "filters", "values", "loadBalancers", "blockDevices", "tags"), normalise=_normalise
)
