"""The admission rules of AWSMachineProviderConfig.

They are upstream's defaults and verdicts, the spellings that mean the same, and a control plane's failure domains.
On AWS, a failure domain is a zone, a subnet, or both.
"""

from collections import Counter

from nodesmith.api import keys
from nodesmith.api.core import Json
from nodesmith.api.crds.controlplane import REFERENCE_FIELDS
from nodesmith.api.findings import Severity, nearest
from nodesmith.providers.aws import spec as model
from nodesmith.providers.aws.permissions import is_spot
from nodesmith.providers.aws.spec import USUAL_SECRET, ConfidentialCompute, InterfaceType, Market, Tenancy
from nodesmith.specs.failure_domains import check_union, refuse_empty, with_field, with_texts, without_fields
from nodesmith.specs.fields import Field
from nodesmith.specs.go_encoding import GoEncoding, Pointer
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
    values_at,
)
from nodesmith.specs.tags import Shape, TagField

CONTROL_PLANE_LABELS = (keys.ROLE_LABEL, keys.TYPE_LABEL)
MOST_HOST_TAGS = 50
RESERVED_PREFIX = "aws:"  # EC2 refuses to set such a tag, and to delete one

ENCODING = GoEncoding(model.AwsSpec, {model.BlockDevice: {"noDevice": Pointer[str], "virtualName": Pointer[str]}})

ZONE = ("placement", "availabilityZone")
SUBNET = ("subnet",)
SUBNET_TYPES = {"id": "ID", "filters": "Filters", "arn": "ARN"}  # if a spec has several, the first counts


def default(spec: Json, context: Context) -> None:
    fill(spec, "instanceType", "m6g.large" if context.arm else "m5.large")
    fill(spec["placement"], "region", context.platform_status.get("region"))
    fill(spec, "userDataSecret", {"name": USER_DATA_SECRET})
    # An empty reference is kept: it asks for the controller's own credentials.
    spec.setdefault("credentialsSecret", {"name": USUAL_SECRET})


def validate(spec: Field, subject: Subject, context: Context) -> None:
    spec["instanceType"].require()
    expect_lower_case(spec["instanceType"])
    spec["userDataSecret"]["name"].require()
    if not spec["credentialsSecret"].given:
        spec["credentialsSecret"].require()
    spec["networkInterfaceType"].one_of(model.InterfaceType)
    _authentication(spec["metadataServiceOptions"]["authentication"])
    spec["metadataServiceOptions"]["httpPutResponseHopLimit"].between(1, 64)
    spec["cpuOptions"]["confidentialCompute"].one_of(model.ConfidentialCompute)
    if spec["cpuOptions"].value == {}:
        spec["cpuOptions"].refuse("must not be empty", "set confidentialCompute, or remove it")
    names = Counter(tag["name"].text for tag in spec["tags"])
    if repeated := [name for name, count in names.items() if count > 1]:
        spec["tags"].warn(f"only the first value of {', '.join(repeated)} will be used", "give each name once")
    for tag in spec["tags"]:
        if tag["name"].text.lower().startswith(RESERVED_PREFIX):
            tag["name"].report(Severity.UNWORKABLE, f"may not begin with {RESERVED_PREFIX}, which AWS reserves")
    for device in spec["blockDevices"]:
        _throughput(device["ebs"])
    _references(spec, context)
    _market(spec)
    _placement(spec, context)
    _tenancy(spec["placement"], subject)


def on_demand(spec: Json) -> Json | None:
    """Return the on-demand form of a spot spec, or None for any other spec."""
    return without(spec, "marketType", "spotMarketOptions") if is_spot(spec) else None


def make_disposable(spec: Json) -> None:
    """Change the spec so that every volume is deleted with its instance."""
    for device in mappings_at(spec, "blockDevices"):
        if isinstance(ebs := lookup(device, "ebs"), dict):
            put(ebs, "deleteOnTermination", True)


def _authentication(field: Field) -> None:
    # Upstream's end-to-end tests look for these words, and for those about a reservation's id.
    allowed = list(map(str, model.Authentication))
    if field.given and field.value not in allowed:
        problem = f"Invalid value: \"{field.value}\": Allowed values are either 'Optional' or 'Required'"
        field.refuse(problem, nearest(str(field.value), allowed))


def _references(spec: Field, context: Context) -> None:
    ami = spec["ami"]
    by_filters = bool(ami["filters"]) and not ami["id"].given and not context.openshift
    if not (ami["id"].given or by_filters):
        ami["id"].require()
    for name, unusable in (
        ("ami", ["arn"] if by_filters else ["arn", "filters"]),
        ("subnet", ["arn"]),
        ("iamInstanceProfile", ["arn", "filters"]),
    ):
        for key in unusable:
            if spec[name][key].given:
                spec[name][key].warn("will be ignored", "give the id")
    groups = spec["securityGroups"]
    if groups and not any(group["id"] or group["filters"] for group in groups):
        groups.report(Severity.UNWORKABLE, "names no group", "give an id or filters")
    if not spec["subnet"]:
        spec["subnet"].warn("is not given, so instances may start where they cannot join", "give an id or filters")
    if not spec["iamInstanceProfile"].given:
        spec["iamInstanceProfile"].warn("is not given, so Nodes may be unable to join", "give the profile's name as id")


def _throughput(ebs: Field) -> None:
    if ebs["volumeType"].given and ebs["throughputMib"].given:
        if ebs["volumeType"].text != "gp3":
            ebs["throughputMib"].refuse("is only for gp3 volumes", "remove it, or set volumeType: gp3")
        ebs["throughputMib"].between(125, 2000)


def _market(spec: Field) -> None:
    """Validate the market type and the capacity reservation.

    Upstream's rules are stricter than the model's, and blame other fields, so they cannot be left to it.
    """
    market, reservation, spot = spec["marketType"], spec["capacityReservationId"], spec["spotMarketOptions"].given
    market.one_of(model.Market)
    if reservation:
        if not model.RESERVATION_ID.fullmatch(reservation.text):
            reservation.refuse(
                f"invalid value for capacityReservationId: \"{reservation.value}\", it must start with 'cr-' and be"
                " exactly 20 characters long with 17 hexadecimal characters"
            )
        if spot or market.text == model.Market.SPOT:
            reservation.refuse("cannot be used by a spot instance", "remove one or the other")
    elif market.text == model.Market.CAPACITY_BLOCK:
        market.refuse("CapacityBlock needs a capacityReservationId")
    if spot and market.text in (model.Market.ON_DEMAND, model.Market.CAPACITY_BLOCK):
        market.refuse(f"{market.text} cannot be combined with spotMarketOptions", "remove one or the other")


def _placement(spec: Field, context: Context) -> None:
    region, partition = spec["placement"]["region"], spec["placementGroupPartition"]
    if context.offline and not region:
        region.warn("is not given, and only OpenShift supplies a default", "add it")
    else:
        region.require()
    partition.between(1, 7)
    if partition.given and not spec["placementGroupName"]:
        partition.refuse("needs a placementGroupName")


def _tenancy(placement: Field, subject: Subject) -> None:
    tenancy, host = placement["tenancy"], placement["host"]
    tenancy.one_of(model.Tenancy)
    if tenancy.text != model.Tenancy.HOST:
        if host.given:
            host.refuse("is only for tenancy: host")
    elif any(subject.labels.get(label) == "master" for label in CONTROL_PLANE_LABELS):
        tenancy.refuse("a control-plane Machine cannot have a dedicated host")
    elif host.given:
        host["affinity"].require()
        host["affinity"].one_of(model.Affinity)
        if host["dedicatedHost"].given or host["affinity"].text == model.Affinity.DEDICATED_HOST:
            _dedicated_host(host["dedicatedHost"], host["affinity"])


def _dedicated_host(host: Field, affinity: Field) -> None:
    strategy, allocation = host["allocationStrategy"], host["dynamicHostAllocation"]
    if strategy.text == model.Allocation.DYNAMIC:
        if affinity.text != model.Affinity.DEDICATED_HOST:
            affinity.refuse("must be DedicatedHost for a dynamic host")
        if host["id"]:
            host["id"].refuse("cannot be given for a dynamic host", "remove it")
        if allocation.given and not 1 <= len(allocation["tags"]) <= MOST_HOST_TAGS:
            allocation["tags"].refuse(f"must have 1 to {MOST_HOST_TAGS} entries")
    elif strategy.text in ("", model.Allocation.USER_PROVIDED):
        host["id"].require()
        host["id"].matches("h-([0-9a-f]{8}|[0-9a-f]{17})", "h- and 8 or 17 hexadecimal digits")
        if allocation.given:
            allocation.refuse("is only for allocationStrategy: Dynamic")
    else:
        strategy.one_of(model.Allocation)


def _normalise(form: Json) -> None:
    form.setdefault("marketType", Market.SPOT.value if "spotMarketOptions" in form else Market.ON_DEMAND.value)
    form.setdefault("networkInterfaceType", InterfaceType.ENA.value)
    form.setdefault("placement", {}).setdefault("tenancy", Tenancy.DEFAULT.value)
    form.setdefault("cpuOptions", {}).setdefault("confidentialCompute", ConfidentialCompute.DISABLED.value)
    # If a name is given twice, the first value is used.
    form["tags"] = {tag["name"]: tag.get("value", "") for tag in reversed(form.get("tags", []))}


def _placed(spec: Json, domain: Json, _context: Context) -> Json:
    spec = with_texts(spec, domain, [ZONE])
    if subnet := domain.get("subnet"):
        spec = with_field(spec, SUBNET, {key: subnet[key] for key in SUBNET_TYPES if key in subnet})
    return spec


def _domain_of(spec: Json, _context: Context) -> Json:
    domain = with_texts({}, spec, [ZONE])
    for key, subnet_type in SUBNET_TYPES.items():
        if reference := lookup(spec, "subnet", key):
            return domain | {"subnet": {"type": subnet_type, key: reference}}
    return domain


def _validate_domains(domains: Field) -> None:
    refuse_empty(domains)
    for domain in domains:
        check_union(domain["subnet"], "type", REFERENCE_FIELDS)


NORMALIZER = Normalizer(
    unordered=("securityGroups", "filters", "values", "loadBalancers", "blockDevices", "tags"), normalise=_normalise
)

CONTROL_PLANE = ControlPlaneRules(
    failure_domains=FailureDomains(
        placed=_placed,
        domain_of=_domain_of,
        unplaced=lambda spec: without_fields(spec, [ZONE, SUBNET]),
        validate=_validate_domains,
    ),
    comparable=lambda actual, wanted: with_field(actual, ("ami",), lookup(wanted, "ami")),
)


def moving_image(spec: Json) -> object:
    if text_at(spec, "ami", "id") or not lookup(spec, "ami", "filters"):
        return None
    region = text_at(spec, "placement", "region") or text_at(spec, *ZONE)
    return [region, *values_at(spec, "ami", "credentialsSecret")]


RULES = Rules(
    encoding=ENCODING,
    default=default,
    validate=validate,
    normalizer=NORMALIZER,
    on_demand=on_demand,
    type_field="instanceType",
    ambient_credentials=True,
    in_place=TagField("tags", Shape.PAIRS),
    moving_image=moving_image,
    control_plane=CONTROL_PLANE,
    make_disposable=make_disposable,
    has_fixed_address=None,
    usual_credentials=USUAL_SECRET,
)
