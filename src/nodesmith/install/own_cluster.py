"""Checks that the directory's kubeconfig leads to its own cluster. A tool that signs in to another switches it."""

from cryptography.hazmat.primitives.serialization import Encoding

from nodesmith.api.core import INFRASTRUCTURES, Json
from nodesmith.install.api import NewCluster
from nodesmith.install.boot.keys import Keys
from nodesmith.install.directory import Directory
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.identity import Metadata
from nodesmith.kube.credentials import Access
from nodesmith.specs.model import text_at

INFRASTRUCTURE = INFRASTRUCTURES.path(name="cluster")


def trusts_authority(access: Access, keys: Keys) -> bool:
    return keys.authority.certificate.public_bytes(Encoding.DER) in access.tls.get_ca_certs(binary_form=True)


async def is_own(cluster: NewCluster, access: Access, directory: Directory, infra_id: str) -> bool:
    """Return whether this is known to be the directory's cluster. Raises ApiError.

    OpenShift states its infraID, and a kubeadm cluster has the directory's authority.
    """
    if name := _infra_id(await cluster.read(INFRASTRUCTURE)):
        return name == infra_id
    keys = Keys.read(directory.keys)
    return keys is not None and trusts_authority(access, keys)


async def refuse_another(cluster: NewCluster, directory: Directory) -> None:
    """Refuse a cluster that states another infraID. One that states none passes, as OpenShift does while it starts."""
    stored = Metadata.read(directory.metadata)
    name = _infra_id(await cluster.glance(INFRASTRUCTURE))
    if stored and name not in ("", stored.infra_id):
        raise ConfigurationError(
            f"{directory.kubeconfig} leads to {name}, which is not this directory's cluster: switch its context back"
        )


def _infra_id(infrastructure: Json) -> str:
    return text_at(infrastructure, "status", "infrastructureName") or ""
