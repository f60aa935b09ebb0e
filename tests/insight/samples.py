"""Objects and files for the tests of `why` and `plan`."""

import msgspec
import yaml

from nodesmith.api.manifests import parse_manifests
from nodesmith.insight.kinds import BUDGETS


def files(*bodies):
    return parse_manifests(yaml.safe_dump_all(bodies).encode(), "sets.yaml")


def decoded(resource, **body):
    return resource.decode(msgspec.json.encode(body))


def budget(allowed=0, healthy=1, status=None, **spec):
    status = status or {"disruptionsAllowed": allowed, "currentHealthy": healthy, "desiredHealthy": 2}
    return decoded(BUDGETS, spec={"selector": {}} | spec, status=status)
