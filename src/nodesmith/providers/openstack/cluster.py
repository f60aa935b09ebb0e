"""Cluster-wide settings that OpenShift or the installer gives for the cloud. All of them are optional."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from nodesmith.cloud.provider import Environment
from nodesmith.specs.model import text_at

CLOUD_CONFIG = ("openshift-config", "cloud-provider-config")  # a ConfigMap's namespace and name
PAIRS_KEY = "allowed-address-pairs"  # nodesmith's own key: addresses and ranges, separated by white space


@dataclass(frozen=True)
class ClusterSettings:
    virtual_ips: tuple[str, ...] = ()  # addresses and ranges that any Node may use, so that each port must allow them
    own_balancer: bool = False  # the user runs a load balancer, so no port gets any address pair

    @classmethod
    async def read(cls, env: Environment) -> Self:
        status = env.platform_status("openstack")
        addresses = [*(status.get("apiServerInternalIPs") or ()), *(status.get("ingressIPs") or ())]
        addresses += (await env.config_map(*CLOUD_CONFIG) or {}).get(PAIRS_KEY, "").split()
        return cls(tuple(dict.fromkeys(addresses)), text_at(status, "loadBalancer", "type") == "UserManaged")


async def read_ca_bundle(env: Environment, secret: Mapping[str, bytes]) -> bytes:
    if bundle := secret.get("cacert"):
        return bundle
    config = await env.config_map(*CLOUD_CONFIG)
    return (config or {}).get("ca-bundle.pem", "").encode()
