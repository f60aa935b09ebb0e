"""A real kube-apiserver that stands in for the control plane which kubeadm would have booted."""

import asyncio
import base64
import contextlib
import re
import warnings
from unittest import mock

import jwt
import yaml

from nodesmith.admission.webhook.pki import Pair
from nodesmith.api import keys
from nodesmith.api.core import CONFIG_MAPS, NODES, SECRETS
from nodesmith.clock import Clock
from nodesmith.controllers.state.settings import Settings
from nodesmith.install.boot import kubeadm, masters, uploaded_keys
from nodesmith.install.boot.join_secret import JoinSecret
from nodesmith.install.boot.keys import AUTHORITIES, Keys
from nodesmith.kube.client import connect
from nodesmith.kube.credentials import load_credentials
from nodesmith.kube.meta import Object, Resource
from nodesmith.operator import manager
from nodesmith.sandbox.control_plane import start_control_plane
from tests.support.clock import eventually
from tests.support.cluster import ACCOUNT, BINDINGS, Admin, name_of, write_kubeconfig

WEBHOOKS = Resource("admissionregistration.k8s.io/v1", "", "validatingwebhookconfigurations", Object)


def files_of(user_data):
    """What cloud-init would write."""
    return {file["path"]: file["content"] for file in yaml.safe_load(user_data)["write_files"]}


def join_secret_in(user_data):
    """The token and the certificate key in a master's user data."""
    text = user_data.decode()
    return JoinSecret(re.search(r"token: '?([\w.]+)", text)[1], re.search(r"certificateKey: '?(\w+)", text)[1])


@contextlib.asynccontextmanager
async def first_master_up(site, first_master):
    """The cluster as the boot of this master leaves it. The installer finds it on loopback."""
    # No pod runs here, so nothing could serve the webhooks.
    disabled = "ServiceAccount,TaintNodesByCondition,MutatingAdmissionWebhook,ValidatingAdmissionWebhook"
    flags = {"disable-admission-plugins": disabled}
    async with (
        start_control_plane(site.root / "plane", workloads=False, apiserver_flags=flags) as plane,
        connect(load_credentials(plane.kubeconfig), Clock()) as client,
    ):
        await _as_kubeadm_init(client, plane, join_secret_in(first_master.user_data))
        with mock.patch.object(kubeadm, "api_server", return_value=plane.url):
            yield plane, client


@contextlib.asynccontextmanager
async def booted(site, directory, first_master):
    """Every instance becomes a Ready Node, and the controllers run once they are applied."""
    async with first_master_up(site, first_master) as (plane, client), asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(job) for job in (_controllers(site, plane, client), _kubelets(site, client))]
        yield Admin(client, keys.DEFAULT_NAMESPACE)
        for task in running:
            task.cancel()


def plane_keys(plane):
    authority = Pair.load(plane.ca_file.read_bytes(), plane.ca_file.with_suffix(".key").read_bytes())
    return Keys(dict.fromkeys(AUTHORITIES, authority), authority.key)


def signature(content, secret):
    """By a JWS library, and not by the installer's own arithmetic."""
    with warnings.catch_warnings(action="ignore"):  # that the key is short
        signed = jwt.PyJWS().encode(content.encode(), secret.token_secret, "HS256", {"kid": secret.token_id})
    header, _, mac = signed.split(".")
    return f"{header}..{mac}"


async def _as_kubeadm_init(client, plane, secret):
    public, system = Admin(client, "kube-public"), Admin(client, "kube-system")
    await eventually(lambda: _exists(client, "/api/v1/namespaces", "kube-public"))
    cluster = {"server": plane.url, "certificate-authority-data": base64.b64encode(plane.ca_file.read_bytes()).decode()}
    content = yaml.safe_dump({"clusters": [{"name": "", "cluster": cluster}]})
    data = {"kubeconfig": content, f"jws-kubeconfig-{secret.token_id}": signature(content, secret)}
    await public.create(CONFIG_MAPS, {"metadata": {"name": "cluster-info"}, "data": data})
    token = {"token-id": secret.token_id, "token-secret": secret.token_secret, "auth-extra-groups": masters.TOKEN_GROUP}
    await system.create(
        SECRETS,
        {
            "metadata": {"name": f"bootstrap-token-{secret.token_id}"},
            "type": "bootstrap.kubernetes.io/token",
            "stringData": token | {"usage-bootstrap-authentication": "true"},
        },
    )
    await system.create(SECRETS, uploaded_keys.encrypted(plane_keys(plane), secret))
    await _let_read(public, "system:unauthenticated", "configmaps", "cluster-info")
    await _let_read(system, masters.TOKEN_GROUP, "secrets", "kubeadm-certs")
    subject = {"kind": "Group", "name": "kubeadm:cluster-admins"}
    role = {"apiGroup": BINDINGS.group, "kind": "ClusterRole", "name": "cluster-admin"}
    await public.create(BINDINGS, {"metadata": {"name": "kubeadm"}, "subjects": [subject], "roleRef": role})


async def _let_read(admin, group, resource, name):
    root, metadata = f"/apis/{BINDINGS.group}/v1/namespaces/{admin.namespace}", {"name": f"kubeadm:{name}"}
    rule = {"apiGroups": [""], "resources": [resource], "resourceNames": [name], "verbs": ["get"]}
    await admin.client.request("POST", f"{root}/roles", {"metadata": metadata, "rules": [rule]})
    binding = {"subjects": [{"kind": "Group", "name": group}], "roleRef": {"kind": "Role", **metadata}}
    await admin.client.request("POST", f"{root}/rolebindings", {"metadata": metadata, **binding})


async def register(client, instance):
    """As its kubelet and kubeadm would."""
    labels = {keys.CONTROL_PLANE_LABELS[0]: ""} if "-master-" in instance.machine_name else {}
    node = {
        "metadata": {"name": instance.machine_name, "labels": labels},
        "spec": {"providerID": instance.provider_id},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    }
    await Admin(client, "").create(NODES, node)


async def _exists(client, path, name=""):
    listing = yaml.safe_load(
        await client.request("GET", path, query={"fieldSelector": f"metadata.name={name}"} if name else {})
    )
    return listing["items"]


async def _controllers(site, plane, client):
    """As the Deployment would run them: once all is applied, and with its account."""
    await eventually(lambda: _exists(client, WEBHOOKS.path()))
    (deployment,) = await _exists(client, f"/apis/apps/v1/namespaces/{keys.DEFAULT_NAMESPACE}/deployments")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    cluster_id = next(each.partition("=")[2] for each in container["args"] if each.startswith("--cluster-id="))
    await write_kubeconfig(client, plane, ACCOUNT, kubeconfig := site.root / "deployed.kubeconfig")
    await manager.run(Settings(cluster_id=cluster_id, leader_elect=False), load_credentials(kubeconfig), site.clock)


async def _kubelets(site, client):
    admin = Admin(client, "")
    while True:
        known = set(map(name_of, await admin.list(NODES)))
        for instance in await site.backend.instances():
            if instance.machine_name not in known:
                await register(client, instance)
        await asyncio.sleep(0.5)
