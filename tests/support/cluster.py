"""Reading and writing plain objects on a real API server."""

import contextlib
import json

import yaml

from nodesmith.api.keys import DEFAULT_NAMESPACE
from nodesmith.deploy import Installation, manifests
from nodesmith.kube.access import AUTHORIZATION
from nodesmith.kube.discovery import plural_of
from nodesmith.kube.errors import Conflict, NotFound
from nodesmith.kube.meta import Object, Resource
from tests.support.clock import eventually

ACCOUNT = {"kind": "ServiceAccount", "name": "nodesmith", "namespace": DEFAULT_NAMESPACE}
NAMESPACES = Resource("v1", "Namespace", "namespaces", Object)
SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts", Object)
BUDGETS = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", Object)
CRDS = Resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", Object)
ROLES = Resource("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", Object)
BINDINGS = Resource("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", Object)
CLUSTER_SCOPED = {"Namespace", "Node", "Infrastructure", "ClusterAutoscaler", CRDS.kind, ROLES.kind, BINDINGS.kind}


class Admin:
    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace

    @classmethod
    async def in_new_namespace(cls, client):
        created = await cls(client, "").create(NAMESPACES, {"metadata": {"generateName": "test-"}})
        admin = cls(client, created["metadata"]["name"])
        await _admit_controllers(admin)
        return admin

    async def send(self, method, resource, name="", body=None, subresource=""):
        path = resource.path("" if resource.kind in CLUSTER_SCOPED else self.namespace, name, subresource)
        return json.loads(await self.client.request(method, path, body))

    async def create(self, resource, body):
        return await self.send(
            "POST", resource, body={"apiVersion": resource.api_version, "kind": resource.kind} | body
        )

    async def get(self, resource, name):
        try:
            return await self.send("GET", resource, name)
        except NotFound:
            return None

    async def list(self, resource):
        return (await self.send("GET", resource))["items"]

    async def patch(self, resource, name, patch, subresource=""):
        return await self.send("PATCH", resource, name, patch, subresource)

    async def delete(self, resource, name="", **options):
        return await self.send("DELETE", resource, name, options)


def controller_kubeconfig(plane):
    return plane.kubeconfig.with_name("controller.kubeconfig")


async def prepare_cluster(admin, plane, crds):
    """Install CRDs, and the account and roles that `nodesmith manifests` gives the controllers."""
    await add_definitions(admin, crds)
    shipped = manifests(Installation(image="unused", openshift=True, webhooks=False, termination_handler=False))
    await install(admin.client, [each for each in shipped if each["kind"].endswith(("Account", "Role", "Binding"))])
    await write_kubeconfig(admin.client, plane, ACCOUNT, controller_kubeconfig(plane))
    if admin.namespace:
        await _admit_controllers(admin)


async def add_definitions(admin, crds):
    """Install CRDs, and wait until their kinds are served."""
    for crd in crds:
        await admin.create(CRDS, crd)
    for spec in (crd["spec"] for crd in crds):
        await eventually(lambda spec=spec: _served(admin, spec))


def free_form_definition(resource, scope="Namespaced", **version):
    """A CRD that accepts any body, for a kind that is somebody else's."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": resource.api_version.partition("/")[2], "served": True, "storage": True, "schema": schema}
    names = {"kind": resource.kind, "plural": resource.plural}
    spec = {"group": resource.group, "scope": scope, "names": names, "versions": [served | version]}
    return {"metadata": {"name": resource.qualified_name}, "spec": spec}


async def add_kind(admin, resource):
    await admin.create(CRDS, free_form_definition(resource))
    await eventually(lambda: plural_of(admin.client, resource.api_version, resource.kind))


async def install(client, objects):
    """Create the objects, and any namespace that they need."""
    for namespace in {each["metadata"].get("namespace") for each in objects} - {None}:
        with contextlib.suppress(Conflict):
            await client.create(NAMESPACES, "", {"metadata": {"name": namespace}})
    for each in objects:
        plural = f"{each['kind'].lower()}s".replace("policys", "policies")
        resource = Resource(each["apiVersion"], each["kind"], plural, Object)
        await client.create(resource, each["metadata"].get("namespace", ""), each)


async def _admit_controllers(admin):
    """Each test has its own namespace, which gets a copy of the shipped Role and its binding."""
    for plural in ("roles", "rolebindings"):
        resource = Resource(ROLES.api_version, "", plural, Object)
        try:
            body = json.loads(await admin.client.request("GET", resource.path(ACCOUNT["namespace"], ACCOUNT["name"])))
        except NotFound:
            return  # prepare_cluster is yet to come
        await admin.client.request("POST", resource.path(admin.namespace), body | {"metadata": {"name": name_of(body)}})
    await until_allowed(admin.client, ACCOUNT, namespace=admin.namespace, verb="list", resource="secrets")


async def until_allowed(client, account, **attributes):
    """The authorizer learns of roles and bindings through a watch."""
    user = f"system:serviceaccount:{account['namespace']}:{account['name']}"
    review = {"spec": {"user": user, "resourceAttributes": attributes}}

    async def allowed():
        reply = await client.request("POST", f"{AUTHORIZATION}/subjectaccessreviews", review)
        return json.loads(reply)["status"]["allowed"]

    await eventually(allowed)


async def write_account(client, plane, name, rules, kubeconfig):
    admin, metadata = Admin(client, "kube-system"), {"metadata": {"name": name}}
    await admin.create(SERVICE_ACCOUNTS, metadata)
    await admin.create(ROLES, metadata | {"rules": rules})
    subject = {"kind": "ServiceAccount", "name": name, "namespace": admin.namespace}
    role = {"apiGroup": ROLES.group, "kind": ROLES.kind, "name": name}
    await admin.create(BINDINGS, metadata | {"subjects": [subject], "roleRef": role})
    await write_kubeconfig(client, plane, subject, kubeconfig)


async def write_kubeconfig(client, plane, account, kubeconfig, **token):
    body = {"spec": {"expirationSeconds": 86400, **token}}
    request = await Admin(client, account["namespace"]).send("POST", SERVICE_ACCOUNTS, account["name"], body, "token")
    config = yaml.safe_load(plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": request["status"]["token"]}
    kubeconfig.write_text(yaml.safe_dump(config))


async def _served(admin, spec):
    try:
        discovery = await admin.client.request("GET", f"/apis/{spec['group']}/{spec['versions'][0]['name']}")
    except NotFound:
        return False
    return any(entry["name"] == spec["names"]["plural"] for entry in json.loads(discovery)["resources"])


def condition(obj, kind):
    """A condition of a plain object; empty if there is none."""
    return next((c for c in (obj or {}).get("status", {}).get("conditions", []) if c["type"] == kind), {})


def phase(machine):
    return (machine or {}).get("status", {}).get("phase")


def name_of(obj):
    return obj["metadata"]["name"]


def patched(target, patch):
    """The result of a JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    base = target if isinstance(target, dict) else {}
    kept = {key: value for key, value in base.items() if key not in patch}
    return kept | {key: patched(base.get(key), value) for key, value in patch.items() if value is not None}
