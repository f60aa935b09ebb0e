"""EC2's limits on running vCPUs. Each covers a class of instance types in one market and one region."""

import re
from collections import Counter

from nodesmith.cloud.audit import Quota
from nodesmith.cloud.errors import CloudError
from nodesmith.providers.aws.filters import exactly
from nodesmith.providers.aws.scope import Scope
from nodesmith.providers.aws.spec import AwsSpec, Market, Tenancy

SERVICE = "service-quotas"
STANDARD = "L-1216C47A"
NO_SUCH_QUOTA = "NoSuchResourceException"
# How the type's name begins, the class, and Service Quotas' codes for on-demand and spot. The first match decides.
CLASSES = (
    ("mac", "Mac", "", ""),  # only on dedicated hosts
    ("dl", "DL", "L-6E869C2A", "L-85EED4F7"),
    ("hpc", "HPC", "L-F7808C92", ""),
    ("inf", "Inf", "L-1945791B", "L-B5D1601B"),
    ("trn", "Trn", "L-2C3B7624", "L-6B0D517C"),
    ("g|vt", "G and VT", "L-DB2E81BA", "L-3819A6DF"),
    ("f", "F", "L-74FC7D96", "L-88CF9481"),
    ("p", "P", "L-417A185B", "L-7212CCBC"),
    ("u", "High Memory", "L-43DA4232", ""),
    ("x", "X", "L-7295265B", "L-E3A00192"),
    ("[acdhimrtz]", "Standard", STANDARD, "L-34B43A08"),
)


def quota_of(instance_type: str, *, spot: bool) -> tuple[str, str]:
    """Return the quota's code and name. The code is empty if none is known."""
    for start, name, on_demand_code, spot_code in CLASSES:
        if re.match(start, instance_type):
            return (spot_code, f"Spot {name} vCPUs") if spot else (on_demand_code, f"On-Demand {name} vCPUs")
    return "", ""


async def quotas(scope: Scope, spec: AwsSpec) -> list[Quota]:
    # A reservation was counted when it was made, and hosts have limits of their own.
    if spec.capacity_reservation_id or spec.placement.host or spec.placement.tenancy is Tenancy.HOST:
        return []
    size = await scope.lookups.instance_type(spec.instance_type)
    code, name = quota_of(size.type, spot=spec.market is Market.SPOT)
    if not code or not await scope.account.reaches(SERVICE):
        return []
    try:
        reply = await scope.account.call(SERVICE, "GetServiceQuota", ServiceCode="ec2", QuotaCode=code)
    except CloudError as error:
        if error.code == NO_SUCH_QUOTA:
            return []
        raise
    used = await _used(scope, code)
    return [Quota(name=name, place=scope.location.region, limit=reply["Quota"]["Value"], used=used, each=size.cpus)]


async def _used(scope: Scope, code: str) -> int:
    filters = [exactly("instance-state-name", "pending", "running"), exactly("tenancy", "default", "dedicated")]
    running = await scope.account.collect("DescribeInstances", "Instances", Filters=filters, MaxResults=1000)
    counted = Counter(each.type for each in running if quota_of(each.type, spot=each.spot)[0] == code)
    return sum([count * (await scope.lookups.instance_type(name)).cpus for name, count in counted.items()])
