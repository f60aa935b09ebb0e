"""OpenStack's default policies, as the services' sources have them, so that a test can change a login's roles at once.

They are those of Zed with `enforce_new_defaults`, which later releases turn on, and of Octavia before 2025.1.
"""

from nodesmith.providers.openstack.permissions import TABLE
from tests.support.proxy import Reply

# OpenShift's CredentialsRequest names no permission here. It passes on the login that installed the cluster, which is
# a member of the project, and Keystone makes a member a reader too.
PLAIN_MEMBER = frozenset({"member", "reader"})
ROLES = {"least": TABLE.permissions(), "openshift-4.17": PLAIN_MEMBER, "openshift-newest": PLAIN_MEMBER}

SERVICES = {"v2.1": "Nova", "v2.0": "Neutron", "v2": "Glance", "v3": "Cinder"}
OPEN_TO_ALL = {
    "Nova GET flavors/detail",
    "Nova GET limits",
    "Nova GET os-availability-zone",
    "Neutron GET extensions",
    "Neutron GET quotas/{id}/details",
    "Cinder GET attachments",
    "Cinder GET os-availability-zone",
}
VERBS = {"GET": "get", "POST": "create", "PUT": "update", "DELETE": "delete"}


def operation_of(call):
    """Such as "Nova DELETE servers/{id}". A path may begin with the port of its service."""
    version, *steps = call.url.raw_parts[2:] if call.url.raw_parts[1].isdecimal() else call.url.raw_parts[1:]
    if version == "v1":  # after the account come a container, and an object whose name may have slashes
        return f"Swift {call.method} {'/'.join('{id}' for step in steps[1:3] if step) or '{account}'}"
    if version == "v2" and steps[0] in ("shares", "snapshots"):
        return f"Manila {call.method} {steps[0]}/{'detail' if steps[1] == 'detail' else '{id}'}"
    service = {"auth": "Keystone", "users": "Keystone", "lbaas": "Octavia"}.get(steps[0]) or SERVICES[version]
    if service == "Cinder" and len(steps[0]) == 32:  # the project's id
        del steps[0]
    first_id = 2 if steps[0] in ("auth", "lbaas") else 1
    steps[first_id::2] = [step if step == "detail" else "{id}" for step in steps[first_id::2]]
    action = f" {next(iter(call.json()))}" if steps[-1] == "action" else ""
    return f"{service} {call.method} {'/'.join(steps)}{action}"


def role_needed(operation):
    service, method, *_ = operation.split()
    if service == "Octavia":
        return "load-balancer_member"
    if service == "Swift":
        return "swiftoperator"
    if service == "Keystone" or operation in OPEN_TO_ALL:
        return None
    return "reader" if method == "GET" and operation != "Glance GET images/{id}/file" else "member"


def refusal_of(operation):
    """In the service's words, but for the name of the rule."""
    service, method, path, *_ = operation.split()
    collection = path.partition("/")[0].replace("-", "_")
    rule = f"{VERBS[method]}_{collection.removesuffix('s')}"
    if service == "Octavia":
        words = "Policy does not allow this request to be performed."
        return Reply.of_json(403, {"faultcode": "Client", "faultstring": words, "debuginfo": None})
    if service == "Swift":
        return Reply(403, b"<html><h1>Forbidden</h1><p>Access was denied to this resource.</p></html>")
    if service == "Glance":
        words = f"You are not authorized to complete {rule} action.<br /><br />\n\n\n"
        return Reply.of_json(403, {"message": words, "code": "403 Forbidden", "title": "Forbidden"})
    if service != "Neutron":
        words = f"Policy doesn't allow {rule} to be performed."
        return Reply.of_json(403, {"forbidden": {"code": 403, "message": words}})
    # Neutron hides what a login may not read.
    if method == "GET" and "/" not in path:
        return Reply.of_json(200, {collection: []})
    if method == "GET":
        return Reply.of_json(404, {"NeutronError": {"type": "HTTPNotFound", "message": "Not found.", "detail": ""}})
    words = f"rule:{rule} is disallowed by policy"
    return Reply.of_json(403, {"NeutronError": {"type": "PolicyNotAuthorized", "message": words, "detail": ""}})


class Policy:
    def __init__(self, *, installer=False):
        self.role = set(TABLE.permissions(installer=installer))
        self.denied = set()  # operations that the cloud's operator has closed, whatever the role
        self.refused, self.unlisted = [], []
        self._listed = {need.operation.partition(" (")[0] for need in TABLE.needs_of(installer=installer)}

    def judge(self, call):
        """The Reply to a call that is refused, and None to any other."""
        if (operation := operation_of(call)) not in self._listed:
            self.unlisted.append(operation)
        needed = role_needed(operation)
        if operation not in self.denied and (needed is None or needed in self.role):
            return None
        self.refused.append(needed)
        return refusal_of(operation)
