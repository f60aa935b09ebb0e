"""The rules on an OpenstackProviderSpec that take no call to the cloud.

Upstream neither defaults nor refuses a spec, so these rules only report what cannot work.
"""

from collections.abc import Iterator

from pydantic import ValidationError

from nodesmith.api.core import Json
from nodesmith.api.findings import Severity
from nodesmith.api.keys import CLUSTER_LABEL, DEFAULT_NAMESPACE
from nodesmith.providers.openstack import spec as model
from nodesmith.providers.openstack.control_plane import CONTROL_PLANE
from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.spec import USUAL_SECRET, OpenStackSpec, image_in, is_uuid
from nodesmith.specs.fields import Field
from nodesmith.specs.go_encoding import GoEncoding
from nodesmith.specs.model import text_at
from nodesmith.specs.rules import Context, Normalizer, Rules, Subject, mappings_at, values_at
from nodesmith.specs.tags import Shape, TagField

# Upstream accepts these keys in a filter, and reads none of them.
IDLE_FILTER_KEYS = {
    **dict.fromkeys(("marker", "sortKey", "sortDir", "status", "networkId", "subnetpoolId"), str),
    **dict.fromkeys(("adminStateUp", "shared", "enableDhcp"), bool),
    "limit": int,
}

TAGS = TagField("tags", Shape.NAMES)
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


MOST_TAGS, LONGEST_PORT_TAG = 50, 255

Path = tuple[str | int, ...]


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


def port_problems(spec: OpenStackSpec, marks: Marks) -> Iterator[tuple[Path, str]]:
    """Yield each faulty field of the spec's ports, with what is wrong.

    A launch, `check` and the webhook share these rules.
    """
    own_tags = [
        (*network.port_tags, *(tag for subnet in subnets.values() for tag in subnet.port_tags))
        for network in spec.networks
        for subnets in network.subnets_by_port()
    ]
    own_tags += (port.tags for port in spec.ports)
    if not own_tags:
        yield ("networks",), "a server needs a port: name a network or a subnet here, or add an entry to ports"
    for index, port in enumerate(spec.ports):
        if not (port.network_id or any(fixed.subnet_id for fixed in port.fixed_ips)):
            yield ("ports", index, "networkID"), "is required, unless fixedIPs names a subnet"
    # Neutron is sent the tags only once the port exists, and would refuse them at every try.
    for index, tags in enumerate(marks.tags(*spec.tags, *port_tags) for port_tags in own_tags):
        if len(tags) > MOST_TAGS or any(len(tag) > LONGEST_PORT_TAG for tag in tags):
            limits = f"{MOST_TAGS} tags, including the cluster's two, each of at most {LONGEST_PORT_TAG} characters"
            yield ("tags",), f"with its own tags, the server's port {index} is over Neutron's limit of {limits}"
            return


def moving_image(spec: Json) -> object:
    name, field = image_in(spec)
    if not name or is_uuid(name):
        return None
    return [name, field, *values_at(spec, "cloudsSecret", "cloudName")]


RULES = Rules(
    encoding=ENCODING,
    default=None,
    validate=validate,
    type_field="flavor",
    normalizer=Normalizer(unordered=("tags", "portTags", "securityGroups", "allowedAddressPairs")),
    versions=("v1alpha1",),
    credentials_field="cloudsSecret",
    in_place=TAGS,
    moving_image=moving_image,
    control_plane=CONTROL_PLANE,
    make_disposable=None,
    has_fixed_address=has_fixed_address,
    usual_credentials=USUAL_SECRET,
    user_data_in_any_namespace=True,
    user_data_switches=("disableTemplating",),
)
