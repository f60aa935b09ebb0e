"""Reads the cluster's AWS settings. All of them are optional, since plain Kubernetes has none."""

from dataclasses import dataclass
from typing import Self

from nodesmith.cloud.provider import Environment

CA_CONFIG_MAP = ("openshift-config-managed", "kube-cloud-config")
CA_KEY = "ca-bundle.pem"


@dataclass(frozen=True, kw_only=True)
class ClusterSettings:
    """The settings in Infrastructure's `status.platformStatus.aws`."""

    region: str
    endpoints: dict[str, str]  # by the service's name, in lower case
    tags: tuple[tuple[str, str], ...]
    dual_stack: bool
    ipv6_primary: bool

    @classmethod
    def read(cls, env: Environment) -> Self:
        status = env.platform_status("aws")
        family = status.get("ipFamily")
        return cls(
            region=status.get("region", ""),
            endpoints={entry["name"].lower(): entry["url"] for entry in status.get("serviceEndpoints") or ()},
            tags=tuple((entry["key"], entry.get("value", "")) for entry in status.get("resourceTags") or ()),
            dual_stack=family in ("DualStackIPv4Primary", "DualStackIPv6Primary"),
            ipv6_primary=family == "DualStackIPv6Primary",
        )


async def read_ca_bundle(env: Environment) -> str | None:
    return (await env.config_map(*CA_CONFIG_MAP) or {}).get(CA_KEY) or None
