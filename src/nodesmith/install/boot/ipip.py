"""Finding where a network plugin's manifests ask for IP-in-IP, which some clouds drop between machines."""

import json
from collections.abc import Iterator, Sequence

from nodesmith.api.core import Json
from nodesmith.api.manifests import Manifest, Step
from nodesmith.specs.model import lookup, text_at

OFF = ("", "never", "off")
CALICO_FIX = "use Calico's calico-vxlan.yaml, with CALICO_IPV4POOL_VXLAN set to Always"
POD = ("spec", "template", "spec")

Use = tuple[tuple[Step, ...], str]  # a field, and how to correct it


def ipip_uses(plugin: Sequence[Manifest]) -> list[str]:
    """Return the file, line, field and fix of each use by Calico or Flannel."""
    has_pools = any(manifest.kind == "IPPool" for manifest in plugin)
    return [
        str(manifest.error(path, f"sends pods' traffic as IP-in-IP; {fix}"))
        for manifest in plugin
        for path, fix in _uses(manifest, has_pools=has_pools)
    ]


def _uses(manifest: Manifest, *, has_pools: bool) -> Iterator[Use]:
    body = manifest.body
    if manifest.kind == "DaemonSet":
        for index, container in enumerate(_mappings(body, *POD, "containers")):
            yield from _of_container(container, (*POD, "containers", index))
    elif manifest.kind == "IPPool" and (text_at(body, "spec", "ipipMode") or "").lower() not in OFF:
        yield ("spec", "ipipMode"), "set it to Never, and vxlanMode to Always"
    elif manifest.kind == "Installation" and manifest.api_version.startswith("operator.tigera.io/"):
        yield from _of_operator(body, has_pools=has_pools)
    elif manifest.kind == "ConfigMap" and _flannel_backend(body) == "ipip":
        yield ("data", "net-conf.json"), "set the backend's Type to vxlan"


def _of_container(container: Json, path: tuple[Step, ...]) -> Iterator[Use]:
    for index, variable in enumerate(_mappings(container, "env")):
        if variable.get("name") == "CALICO_IPV4POOL_IPIP" and (text_at(variable, "value") or "").lower() not in OFF:
            yield (*path, "env", index, "value"), CALICO_FIX


def _of_operator(body: Json, *, has_pools: bool) -> Iterator[Use]:
    """Yield the uses in an Installation of Calico's operator.

    It takes IPIP for a pool that names no encapsulation, and for the pool that it makes unasked.
    """
    if (text_at(body, "spec", "cni", "type") or "Calico") != "Calico":
        return
    path = ("spec", "calicoNetwork", "ipPools")
    if lookup(body, *path) is None and not has_pools:
        yield path, "add a pool with `encapsulation: VXLAN`"
    for index, pool in enumerate(_mappings(body, *path)):
        is_ipv4 = ":" not in (text_at(pool, "cidr") or "")
        if is_ipv4 and (text_at(pool, "encapsulation") or "IPIP").upper().startswith("IPIP"):
            yield (*path, index, "encapsulation"), "set it to VXLAN"


def _flannel_backend(body: Json) -> str:
    try:
        settings = json.loads(text_at(body, "data", "net-conf.json") or "")
        return (text_at(settings, "Backend", "Type") or "").lower()
    except (ValueError, RecursionError):
        return ""


def _mappings(body: Json, *path: str) -> list[Json]:
    found = lookup(body, *path)
    return [item if isinstance(item, dict) else {} for item in found] if isinstance(found, list) else []
