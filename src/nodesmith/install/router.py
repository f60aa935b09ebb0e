"""Making the administrator's kubeconfig trust OpenShift's router, through which `oc login` goes."""

import base64
import re

from nodesmith.api.core import CONFIG_MAPS
from nodesmith.deploy import as_yaml
from nodesmith.install.api import NewCluster
from nodesmith.install.directory import Directory, read_mapping, write_private
from nodesmith.install.errors import CompletionError
from nodesmith.specs.model import lookup, text_at

NAMESPACE, NAME, KEY = "openshift-config-managed", "default-ingress-cert", "ca-bundle.crt"
AUTHORITIES = "certificate-authority-data"
CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
MINUTES = 5


async def trust_router(cluster: NewCluster, directory: Directory) -> None:
    """Add the router's certificates to the kubeconfig, unless it has them."""
    certificates: list[bytes] = []

    async def obstacle() -> str | None:
        bundle = text_at(await cluster.read(CONFIG_MAPS.path(NAMESPACE, NAME)), "data", KEY) or ""
        certificates.extend(CERTIFICATE.findall(bundle.encode()))
        return None if certificates else f"the ConfigMap {NAMESPACE}/{NAME} has no certificate in {KEY}"

    await cluster.until("the router's CA", MINUTES, obstacle, CompletionError)
    kubeconfig, changed = read_mapping(directory.kubeconfig), False
    for entry in kubeconfig.get("clusters") or ():
        # An entry without authorities of its own trusts a file or the system's, which adding some would end.
        if not lookup(entry, "cluster", AUTHORITIES):
            continue
        trusted = base64.b64decode(entry["cluster"][AUTHORITIES])
        if missing := [certificate for certificate in certificates if certificate not in trusted]:
            entry["cluster"][AUTHORITIES] = base64.b64encode(b"\n".join([*missing, trusted])).decode()
            changed = True
    if changed:
        write_private(directory.kubeconfig, as_yaml([kubeconfig]).encode())
