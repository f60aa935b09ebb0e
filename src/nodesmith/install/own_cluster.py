"""Whether the directory's kubeconfig leads to its own cluster. Tools that sign in to another switch its context."""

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
    """OpenShift states its infraID, and a kubeadm cluster has the directory's authority. Raises ApiError."""
    if name := _infra_id(await cluster.read(INFRASTRUCTURE)):
        return name == infra_id
    keys = Keys.read(directory.keys)
    return keys is not None and trusts_authority(access, keys)


async def refuse_another(cluster: NewCluster, directory: Directory) -> None:
    """One that states no infraID passes, as OpenShift does not while it starts."""
    stored, name = Metadata.read(directory.metadata), _infra_id(await cluster.glance(INFRASTRUCTURE))
    if stored and name not in ("", stored.infra_id):
        raise ConfigurationError(
            f"{directory.kubeconfig} leads to {name}, which is not this directory's cluster: switch its context back"
        )


def _infra_id(infrastructure: Json) -> str:
    return text_at(infrastructure, "status", "infrastructureName") or ""
