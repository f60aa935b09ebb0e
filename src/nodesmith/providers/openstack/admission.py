"""OpenstackProviderSpec. Upstream neither defaults nor refuses one, so this only tells what cannot work."""

from pydantic import ValidationError

from nodesmith.api.core import Json
from nodesmith.api.findings import Severity
from nodesmith.api.keys import CLUSTER_LABEL, DEFAULT_NAMESPACE
from nodesmith.providers.openstack import spec as model
from nodesmith.providers.openstack.control_plane import CONTROL_PLANE
from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.port_rules import port_problems
from nodesmith.providers.openstack.spec import USUAL_SECRET
from nodesmith.specs.fields import Field
from nodesmith.specs.go_encoding import GoEncoding
from nodesmith.specs.model import text_at
from nodesmith.specs.rules import Context, Normalizer, Rules, Subject, mappings_at

# Upstream accepts these, and reads none.
IDLE_FILTER_KEYS = {
    **dict.fromkeys(("marker", "sortKey", "sortDir", "status", "networkId", "subnetpoolId"), str),
    **dict.fromkeys(("adminStateUp", "shared", "enableDhcp"), bool),
    "limit": int,
}

ENCODING = GoEncoding(
    model.OpenStackSpec,
    {
        model.Filter: IDLE_FILTER_KEYS,
        model.SubnetFilter: IDLE_FILTER_KEYS,
        model.Network: {"fixedIp": str},
        model.Subnet: {"portSecurity": bool},
        model.Port: dict.fromkeys(("tenantID", "projectID", "hostID"), str),
        model.RootVolume: dict.fromkeys(("sourceType", "deviceType"), str),
    },
)


def validate(spec: Field, subject: Subject, context: Context) -> None:
    if not (spec["image"] or spec["rootVolume"]["sourceUUID"]):
        spec["image"].report(Severity.UNWORKABLE, "is required, unless rootVolume.sourceUUID names one", "add it")
    if spec["cloudsSecret"].given and not spec["cloudsSecret"]["name"]:
        spec["cloudsSecret"]["name"].report(Severity.UNWORKABLE, "is required", "add it")
    try:
        parsed = model.OpenStackSpec.model_validate(spec.value)
    except ValidationError:
        return  # the caller reports what the model refuses
    marks = Marks(DEFAULT_NAMESPACE, subject.labels.get(CLUSTER_LABEL) or context.cluster_id)
    for path, problem in port_problems(parsed, marks):
        spec.at(path).report(Severity.UNWORKABLE, problem)


def has_fixed_address(spec: Json) -> bool:
    for port in mappings_at(spec, "ports"):
        if text_at(port, "macAddress") or any(text_at(fixed, "ipAddress") for fixed in mappings_at(port, "fixedIPs")):
            return True
    return text_at(spec, "floatingIP") is not None


RULES = Rules(
    encoding=ENCODING,
    default=None,
    validate=validate,
    type_field="flavor",
    normalizer=Normalizer(unordered=("tags", "portTags", "securityGroups", "allowedAddressPairs")),
    versions=("v1alpha1",),
    credentials_field="cloudsSecret",
    control_plane=CONTROL_PLANE,
    make_disposable=None,
    has_fixed_address=has_fixed_address,
    usual_credentials=USUAL_SECRET,
)
