"""The sections of an install config that platforms share."""

import base64
import binascii
import itertools
import json
from typing import Annotated, Any

from cryptography import x509
from pydantic import AfterValidator, Field, StringConstraints

from nodesmith.api.findings import nearest
from nodesmith.install.config.section import Cidr, Section, convert
from nodesmith.specs import fields
from nodesmith.specs.model import Choice

MAX_REPLICAS = 10_000
RETIRED_NETWORK_TYPES = ("openshiftsdn", "kuryr")


class Architecture(Choice):
    AMD64 = "amd64"
    ARM64 = "arm64"


class Hyperthreading(Choice):
    ENABLED = "Enabled"
    DISABLED = "Disabled"


class CredentialsMode(Choice):
    MINT = "Mint"
    PASSTHROUGH = "Passthrough"
    MANUAL = "Manual"


class MachinePool(Section):
    passed_over = "fencing management"
    unsupported = "diskSetup"

    name: str = ""
    replicas: Annotated[int, Field(ge=0, le=MAX_REPLICAS)] = 3
    architecture: Architecture = Architecture.AMD64
    hyperthreading: Hyperthreading = Hyperthreading.ENABLED
    platform: dict[str, Any] = {}


class MachineNetwork(Section):
    cidr: Cidr


class PodNetwork(Section):
    retired = "hostSubnetLength"

    cidr: Cidr
    host_prefix: Annotated[int, Field(ge=0, le=128)] = 0

    @classmethod
    def modernise(cls, section: fields.Field) -> None:
        length = section["hostSubnetLength"].value
        if str(length).isdecimal():
            convert(section, "hostSubnetLength", "hostPrefix", lambda _: 32 - int(length))


class OvnSection(Section):
    """Tolerates unknown keys, since people add the network operator's here, where they have no effect."""

    tolerant = True


class OvnIpv4(OvnSection):
    internal_join_subnet: Cidr | None = None


class Ovn(OvnSection):
    ipv4: OvnIpv4 = OvnIpv4()


class Networking(Section):
    passed_over = "clusterNetworkMTU networkObservability"
    retired = "type machineCIDR serviceCIDR clusterNetworks"

    network_type: str = "OVNKubernetes"
    machine_network: tuple[MachineNetwork, ...] = ()
    cluster_network: tuple[PodNetwork, ...] = ()
    service_network: tuple[Cidr, ...] = ()
    ovn_kubernetes_config: Ovn = Ovn()

    @classmethod
    def modernise(cls, section: fields.Field) -> None:
        convert(section, "type", "networkType")
        convert(section, "machineCIDR", "machineNetwork", lambda cidr: [{"cidr": cidr}])
        convert(section, "serviceCIDR", "serviceNetwork", lambda cidr: [cidr])
        convert(section, "clusterNetworks", "clusterNetwork")
        network_type = section["networkType"]
        if network_type.text.lower() in RETIRED_NETWORK_TYPES:
            network_type.warn(f"{network_type.text} is retired, and today's OpenShift refuses it", "use OVNKubernetes")


class Metadata(Section):
    passed_over = "creationTimestamp labels annotations namespace"

    name: str


class Proxy(Section):
    http_proxy: Annotated[str, StringConstraints(pattern=r"^http://\S+$")] = ""
    https_proxy: Annotated[str, StringConstraints(pattern=r"^https?://\S+$")] = ""
    no_proxy: str = ""


def public_keys(text: str) -> tuple[str, ...]:
    """Return each key's type and body. Options and comments are dropped: a template could take them for its own."""
    keys = []
    for number, line in enumerate(text.splitlines(), 1):
        words = line.split()
        if not words or words[0].startswith("#"):
            continue
        found = [f"{kind} {body}" for kind, body in itertools.pairwise(words) if _is_key(kind, body)]
        if not found:
            raise ValueError(f"line {number} is not an SSH public key; give the content of a .pub file")
        keys.append(found[0])
    return tuple(keys)


def _is_key(kind: str, body: str) -> bool:
    """Return whether two words are a key's type and its body. A body begins with a length, and then the type again."""
    try:
        named = base64.b64decode(body, validate=True)[4:]
    except (binascii.Error, ValueError):
        return False
    return kind.startswith(("ssh-", "ecdsa-", "sk-")) and named.startswith(kind.encode())


def checked_pull_secret(text: str) -> str:
    """Return the text if it is a pull secret. Messages never quote it."""
    try:
        auths = json.loads(text)["auths"]
        incomplete = [host for host, entry in auths.items() if not ("auth" in entry or "credsStore" in entry)]
    except (ValueError, RecursionError, KeyError, TypeError, AttributeError):
        raise ValueError("must be JSON with the key auths; paste it whole, in single quotes") from None
    if incomplete or not auths:
        raise ValueError("every entry of auths needs auth or credsStore, and there must be one")
    return text


def checked_bundle(text: str) -> str:
    try:
        x509.load_pem_x509_certificates(text.encode())
    except ValueError:
        raise ValueError("must be certificates in PEM") from None
    return text


def _checked_version(text: str) -> str:
    known = ("v1", "v1beta3", "v1beta4")
    if text.lower() not in known:
        raise ValueError(f"{text!r} is not supported; {nearest(text, known) or 'write v1'}")
    return text


class Outline(Section):
    """The top level. Its sections are read one by one, so that a fault in one hides none in another."""

    passed_over = (
        "kind fips capabilities featureSet featureGates imageDigestSources imageContentSources cpuPartitioningMode "
        "additionalTrustBundlePolicy operatorPublishingStrategy osImageStream pki"
    )
    retired = "clusterID"
    unsupported = "bootstrapInPlace arbiter"

    api_version: Annotated[str, AfterValidator(_checked_version)]
    base_domain: Any = None
    metadata: Any = None
    platform: Any = None
    control_plane: Any = None
    compute: Any = None
    networking: Any = None
    proxy: Any = None
    publish: Any = None
    credentials_mode: CredentialsMode | None = None
    pull_secret: Annotated[str, AfterValidator(checked_pull_secret)] = Field("", repr=False)
    ssh_key: Any = None
    additional_trust_bundle: Annotated[str, AfterValidator(checked_bundle)] = ""


class BalancerType(Choice):
    OPENSHIFT = "OpenShiftManagedDefault"
    USER = "UserManaged"


class Balancer(Section):
    """`loadBalancer`, on the platforms where the cluster has virtual addresses."""

    type: BalancerType = BalancerType.OPENSHIFT

    @property
    def on_nodes(self) -> bool:
        return self.type is BalancerType.OPENSHIFT
