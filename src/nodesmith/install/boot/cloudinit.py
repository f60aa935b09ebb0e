"""The cloud-config with which a machine becomes a kubeadm Node."""

import ipaddress
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from nodesmith.api.core import Json
from nodesmith.controllers.state.settings import JOIN_WINDOW_MINUTES
from nodesmith.deploy.text import KubernetesDumper
from nodesmith.install.boot import families, script
from nodesmith.install.boot.join_secret import JoinSecret
from nodesmith.install.boot.keys import Keys
from nodesmith.install.builder import Builder, NodeSetup
from nodesmith.install.config.model import MASTER, WORKER, Pool
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.firewall import API_PORT
from nodesmith.userdata.placeholders import Placeholder, filled

API_VERSION = "kubeadm.k8s.io/v1beta4"
STORED_CONFIG, RESUME_CONFIG = f"{script.FOLDER}/config.yaml", f"{script.FOLDER}/resume.yaml"
PKI_FOLDER = "/etc/kubernetes/pki"
CRI_SOCKET = "unix:///run/containerd/containerd.sock"
OLDEST_MINOR = 32  # earlier kubeadm insists on programs that we do not install
FIRST_PRIORITY = 100
MASTER_MINUTES = 24 * 60  # nothing replaces a master, so it outwaits an outage that someone must repair
# kubeadm's own minute is less than a cloud's balancer may take to send traffic to a new master.
TIMEOUTS = {"kubernetesAPICall": "10m"}


@dataclass(frozen=True)
class Release:
    """The release of Kubernetes that machines install, and where they get it."""

    version: str
    mirror: str  # has `<version>/bin/linux/<architecture>/<program>`, and the same with `.sha256`

    def __post_init__(self) -> None:
        numbers = re.fullmatch(r"v1\.(?P<minor>[0-9]{1,3})\.[0-9]{1,3}", self.version)
        if not numbers or int(numbers["minor"]) < OLDEST_MINOR:
            raise ConfigurationError(f"--kubernetes-version: {self.version!r} is not 1.{OLDEST_MINOR}.0 or later")
        if not re.fullmatch(r"https?://[\w.:/~@+=\[\]-]+", self.mirror, re.ASCII):
            raise ConfigurationError("--kubernetes-mirror: must be an http or https URL, with no query")


def worker_user_data(builder: Builder[Any, Any], release: Release) -> bytes:
    """Return the workers' user data, whose placeholders the controllers fill in for each Machine.

    A machine tries to join for as long as the controllers keep its token alive.
    """
    setup, pinned = builder.node_setup(WORKER), _pinned_families(builder, ())
    discovery = _discovery(Placeholder.API_ENDPOINT, Placeholder.BOOTSTRAP_TOKEN, Placeholder.CA_CERT_HASH)
    join = _document("JoinConfiguration", discovery=discovery, nodeRegistration=_registration(setup, pinned))
    steps = [*_preparation(builder, builder.config.workers, release, ()), f"join_worker {Placeholder.MACHINE_NAME}"]
    files = {STORED_CONFIG: _dump(join)}
    return _user_data(builder, script.cloud_config(["worker"], JOIN_WINDOW_MINUTES, steps, files))


def master_user_data(
    builder: Builder[Any, Any], release: Release, secret: JoinSecret, index: int, format_1_keys: Keys | None = None
) -> bytes:
    """Return one master's user data. The first master initialises the cluster, and the others join it.

    The first makes the authorities itself, unless other masters were launched with `format_1_keys` and trust no others.
    """
    vips = builder.api_addresses()
    endpoint = host_and_port(vips[0] if vips else f"api-int.{builder.config.domain}")
    steps = _preparation(builder, builder.config.masters, release, vips)
    # After the slash comes VRRP's router id. Clusters on one network must differ in it, so it is the last byte.
    held = [f"{vip}/{ipaddress.ip_address(vip).packed[-1] or 1}" for vip in vips]
    holding = [_call("hold_addresses", max(FIRST_PRIORITY - index, 1), *held)] if vips else []
    if index == 0:
        steps += [_call("refuse_second_cluster", endpoint), *holding, _call("found_cluster", secret.token_id)]
        pems = format_1_keys.files() if format_1_keys else {}
        files = {f"{PKI_FOLDER}/{name}": pem.decode() for name, pem in pems.items()}
        files[STORED_CONFIG] = _dump(_init(builder, secret), _cluster_configuration(builder, release, endpoint))
    else:
        steps += [*holding, _call("join_master", Placeholder.MACHINE_NAME, endpoint)]
        as_admin = {"file": {"kubeConfigPath": "/etc/kubernetes/admin.conf"}}
        files = {
            STORED_CONFIG: _dump(_join(builder, secret, _discovery(endpoint, secret.token, None))),
            RESUME_CONFIG: _dump(_join(builder, secret, as_admin)),
        }
    libraries = ["master", "first_master" if index == 0 else "other_master"]
    if vips:
        libraries.append("keepalived")
    template = _user_data(builder, script.cloud_config(libraries, MASTER_MINUTES, steps, files))
    return filled(template, {Placeholder.MACHINE_NAME: builder.cluster.master_names[index]})


def host_and_port(host: str) -> str:
    return f"[{host}]:{API_PORT}" if ":" in host else f"{host}:{API_PORT}"


def _init(builder: Builder[Any, Any], secret: JoinSecret) -> Json:
    pinned = _pinned_families(builder, builder.api_addresses())
    return _document(
        "InitConfiguration",
        # The installer sets an expiry once it has got in with it.
        bootstrapTokens=[{"token": secret.token, "ttl": "0s"}],
        certificateKey=secret.certificate_key,
        localAPIEndpoint=_local_endpoint(pinned),
        nodeRegistration=_registration(builder.node_setup(MASTER), pinned),
        timeouts=TIMEOUTS,
    )


def _join(builder: Builder[Any, Any], secret: JoinSecret, discovery: Json) -> Json:
    pinned = _pinned_families(builder, builder.api_addresses())
    return _document(
        "JoinConfiguration",
        discovery=discovery,
        nodeRegistration=_registration(builder.node_setup(MASTER), pinned),
        controlPlane={"localAPIEndpoint": _local_endpoint(pinned), "certificateKey": secret.certificate_key},
        timeouts=TIMEOUTS,
    )


def _cluster_configuration(builder: Builder[Any, Any], release: Release, endpoint: str) -> Json:
    config = builder.config
    names = (f"api.{config.domain}", f"api-int.{config.domain}", builder.public_api_host(), *builder.api_addresses())
    sizes = [
        {"name": f"node-cidr-mask-size-ipv{family}", "value": str(families.host_prefix(config, family))}
        for family in families.of_cluster(config)
    ]
    return _document(
        "ClusterConfiguration",
        clusterName=config.name,
        kubernetesVersion=release.version,
        controlPlaneEndpoint=endpoint,
        encryptionAlgorithm="ECDSA-P256",  # the only kind of authority that `Keys` loads
        apiServer={"certSANs": list(dict.fromkeys(names))},
        controllerManager={"extraArgs": sizes},
        networking={
            "podSubnet": ",".join(map(str, config.pod_networks)),
            "serviceSubnet": ",".join(map(str, config.service_networks)),
        },
    )


def _document(kind: str, **fields: object) -> Json:
    return {"apiVersion": API_VERSION, "kind": kind, **fields}


def _discovery(endpoint: str, token: str, authority_hash: str | None) -> Json:
    """Return the `discovery` of a JoinConfiguration.

    With no hash, kubeadm still trusts only an authority that was signed with the token, which masters alone have.
    """
    trust = {"caCertHashes": [str(authority_hash)]} if authority_hash else {"unsafeSkipCAVerification": True}
    return {"bootstrapToken": {"apiServerEndpoint": str(endpoint), "token": str(token), **trust}}


def _pinned_families(builder: Builder[Any, Any], vips: Sequence[str]) -> list[int]:
    """Return the families in which the boot picks the machine's address.

    Left to themselves, kubeadm and the kubelet take one address, prefer IPv4, and may take a virtual one.
    """
    wanted = families.of_cluster(builder.config)
    return wanted if vips or 6 in wanted else []


def _own_address(family: int) -> str:
    """Return the word that `fill_in_address` replaces on the machine."""
    return f"OWN-IPV{family}-ADDRESS"


def _local_endpoint(pinned: Sequence[int]) -> Json:
    endpoint: Json = {"bindPort": API_PORT}
    if pinned:
        endpoint["advertiseAddress"] = _own_address(pinned[0])
    return endpoint


def _registration(setup: NodeSetup, pinned: Sequence[int]) -> Json:
    arguments = {
        "provider-id": setup.provider_id,
        "node-ip": ",".join(map(_own_address, pinned)),
        "rotate-server-certificates": "true",
    }
    listed = [{"name": name, "value": value} for name, value in arguments.items() if value]
    return {"name": str(Placeholder.MACHINE_NAME), "criSocket": CRI_SOCKET, "kubeletExtraArgs": listed}


def _preparation(builder: Builder[Any, Any], pool: Pool[Any], release: Release, vips: Sequence[str]) -> list[str]:
    """Return the steps that come before kubeadm."""
    config = builder.config
    folder = f"{release.mirror.rstrip('/')}/{release.version}/bin/linux/{pool.architecture}"
    steps = [
        "tune_kernel ipv6" if 6 in families.of_cluster(config) else "tune_kernel",
        "install_packages containerd containerd containernetworking-plugins iptables",
        _call("install_program", "kubeadm", folder),
        _call("install_program", "kubelet", folder),
        _call("start_containerd", release.version),
        "install_kubelet_service",
    ]
    for family in _pinned_families(builder, vips):
        networks = [network for network in config.machine_networks if network.version == family]
        steps.append(_call("fill_in_address", family, " ".join(vips), *networks))
    if before := builder.node_setup(pool.role).before:
        steps += [_call("step", f"preparing for {config.platform}"), *before]
    return steps


def _call(function: str, *arguments: object) -> str:
    return shlex.join([function, *map(str, arguments)])


def _user_data(builder: Builder[Any, Any], body: Json) -> bytes:
    if builder.config.ssh_keys:
        body["ssh_authorized_keys"] = list(builder.config.ssh_keys)
    return f"## template: jinja\n#cloud-config\n{_dump(body)}".encode()


class _Legible(KubernetesDumper):
    """Writes YAML in which placeholders are safe: none is folded, and each stays text whatever replaces it."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None
        if "\n" in text:
            style = "|"
        elif any(mark in text for mark in ("__", "{{", "OWN-IPV")):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Legible.add_representer(str, _Legible.represent_text)


def _dump(*documents: Json) -> str:
    return yaml.dump_all(documents, Dumper=_Legible, sort_keys=False, width=2**16)
