"""Service accounts, roles and policies."""

import base64
import copy
import itertools
import re

from nodesmith.api.core import Json
from nodesmith.clock import Clock
from nodesmith.providers.gcp.simulator.wire import Refusal, Request, listed, name_of

ACCOUNT_ID = re.compile(r"[a-z][-a-z0-9]{4,28}[a-z0-9]")
ROLE_ID = re.compile(r"[a-zA-Z0-9_.]{3,64}")
PAGE_SIZE = 100
WITH_CONDITIONS = 3  # the policy version that allows conditions
# The part of each predefined role that machines need.
PREDEFINED = {
    "roles/iam.serviceAccountUser": "iam.serviceAccounts.actAs",
    "roles/compute.networkUser": "compute.subnetworks.get compute.subnetworks.use compute.subnetworks.useExternalIp",
    "roles/compute.imageUser": "compute.images.get compute.images.getFromFamily compute.images.useReadOnly",
    "roles/resourcemanager.tagUser": "resourcemanager.tagValues.get resourcemanager.tagValueBindings.create",
}
NAME_CONDITION = re.compile(r"extract\('(/\w+/)\{name\}'\)\.startsWith\('([^']*)'\)")


class Iam:
    """Holds service accounts, custom roles and policies, and answers IAM's calls."""

    def __init__(self, clock: Clock) -> None:
        self.lag = 0.0  # seconds for which everything denies a new account
        self.accounts: dict[str, Json] = {}  # by email
        self.bindings: dict[str, list[Json]] = {}  # by project, by account's email, or else by the resource's path
        self.roles: dict[str, Json] = {}  # by their whole name
        self._clock = clock
        self._known_from: dict[str, float] = {}
        self._serial = itertools.count(10**20)
        self._etags: dict[str, str] = {}

    def add_account(self, project: str, account_id: str, **fields: str) -> Json:
        if not ACCOUNT_ID.fullmatch(account_id):
            raise Refusal(400, "INVALID_ARGUMENT", f'The account ID "{account_id}" is not of 6 to 30 characters.')
        if (email := f"{account_id}@{project}.iam.gserviceaccount.com") in self.accounts:
            raise Refusal(409, "ALREADY_EXISTS", f"Service account {account_id} already exists within the project.")
        identity = {"name": f"projects/{project}/serviceAccounts/{email}", "uniqueId": str(next(self._serial))}
        self.accounts[email] = fields | identity | {"projectId": project, "email": email}
        return self.accounts[email]

    def grant(self, project: str, role: str, member: str, **fields: object) -> None:
        self._store(project, [*self.bindings.get(project, ()), {"role": role, "members": [member], **fields}])

    def knows(self, email: str) -> bool:
        return email in self.accounts and self._known_from.get(email, 0) <= self._clock.monotonic()

    def permits(self, email: str, permission: str, resource: str) -> bool:
        """Say whether the policies give an account a permission on a resource.

        The only conditions that are understood are those on the start of a resource's name.
        """
        holders = (resource, name_of(resource), resource.removeprefix("projects/").partition("/")[0])
        for binding in itertools.chain.from_iterable(self.bindings.get(holder, ()) for holder in holders):
            role = self.roles.get(binding["role"], {})
            held = role.get("includedPermissions") or PREDEFINED.get(binding["role"], "").split()
            prefixes = NAME_CONDITION.findall(binding.get("condition", {}).get("expression", ""))
            applies = all(kind + prefix in resource for kind, prefix in prefixes if kind in resource)
            is_member = f"serviceAccount:{email}" in binding["members"]
            if is_member and applies and permission in held and not role.get("deleted"):
                return True
        return False

    def create_account(self, request: Request) -> Json:
        account = self.add_account(_project(request), request.body["accountId"], **request.body["serviceAccount"])
        self._known_from[account["email"]] = self._clock.monotonic() + self.lag
        return account

    def get_account(self, request: Request) -> Json:
        if not self.knows(email := name_of(request.path)):
            raise Refusal(404, "NOT_FOUND", "Unknown service account")
        return self.accounts[email]

    def list_accounts(self, request: Request) -> Json:
        known = (account for email, account in self.accounts.items() if self.knows(email))
        return listed(
            request, "accounts", (account for account in known if account["projectId"] == _project(request)), PAGE_SIZE
        )

    def delete_account(self, request: Request) -> Json:
        """Delete an account. Its bindings stay, and name it as deleted."""
        account = self.accounts.pop(self.get_account(request)["email"])
        self.bindings.pop(account["email"], None)
        member = f"serviceAccount:{account['email']}"
        for project, bindings in self.bindings.items():
            for binding in bindings:
                if member in binding["members"]:
                    binding["members"].remove(member)
                    binding["members"].append(f"deleted:{member}?uid={account['uniqueId']}")
                    self._touch(project)
        return {}

    def create_role(self, request: Request) -> Json:
        if not ROLE_ID.fullmatch(role_id := request.body["roleId"]):
            raise Refusal(400, "INVALID_ARGUMENT", f"The role_id {role_id} is invalid.")
        if (name := f"projects/{_project(request)}/roles/{role_id}") in self.roles:
            raise Refusal(409, "ALREADY_EXISTS", f"A role named {role_id} already exists.")
        self.roles[name] = request.body["role"] | {"name": name}
        return self.roles[name]

    def get_role(self, request: Request) -> Json:
        if (name := request.path.removeprefix("/v1/").removesuffix(":undelete")) not in self.roles:
            raise Refusal(404, "NOT_FOUND", f"The role named {name} was not found.")
        return self.roles[name]

    def patch_role(self, request: Request) -> Json:
        role = self.get_role(request)
        role.update({field: request.body[field] for field in request.query["updateMask"].split(",")})
        return role

    def delete_role(self, request: Request) -> Json:
        """Mark a role as deleted. It can still be read, and its id stays taken."""
        if (role := self.get_role(request)).get("deleted"):
            raise Refusal(400, "FAILED_PRECONDITION", "The role is already deleted.")
        role["deleted"] = True
        return role

    def undelete_role(self, request: Request) -> Json:
        role = self.get_role(request)
        role.pop("deleted", None)
        return role

    def get_policy(self, request: Request) -> Json:
        bindings = copy.deepcopy(self.bindings.get(project := self._holder(request), []))
        conditional = [binding for binding in bindings if "condition" in binding]
        in_query = [value for key, value in request.query.items() if key.endswith("equestedPolicyVersion")]
        if WITH_CONDITIONS not in (request.body.get("options", {}).get("requestedPolicyVersion"), *map(int, in_query)):
            for binding in conditional:
                del binding["condition"]
                binding["role"] += "_withcond_0123456789abcdef0123"
            conditional = []
        policy = {"version": WITH_CONDITIONS if conditional else 1, "etag": self._etags.get(project, "ACAB")}
        return policy | ({"bindings": bindings} if bindings else {})

    def set_policy(self, request: Request) -> Json:
        policy, project = request.body["policy"], self._holder(request)
        if policy.get("etag") not in (None, self._etags.get(project, "ACAB")):
            advice = "Please retry the whole read-modify-write with exponential backoff."
            raise Refusal(409, "ABORTED", f"There were concurrent policy changes. {advice}")
        for binding in policy.get("bindings", ()):
            if "_withcond_" in binding["role"] or ("condition" in binding and policy["version"] != WITH_CONDITIONS):
                raise Refusal(400, "INVALID_ARGUMENT", "A policy with conditions must be of version 3.")
            if binding["role"].startswith("projects/") and binding["role"] not in self.roles:
                raise Refusal(400, "INVALID_ARGUMENT", f"Role ({binding['role']}) does not exist in the hierarchy.")
            for kind, _, email in (member.partition(":") for member in binding["members"]):
                if kind == "serviceAccount" and not self.knows(email):
                    raise Refusal(400, "INVALID_ARGUMENT", f"Service account {email} does not exist.")
        self._store(project, policy.get("bindings", []))
        return dict(policy, etag=self._etags[project])

    def _holder(self, request: Request) -> str:
        """Return the key in `bindings` of the policy that is asked for."""
        path = re.sub(r"^/v\d/|[:/][gs]etIamPolicy$", "", request.path)
        if "/serviceAccounts/" in path:
            return str(self.get_account(Request(path, {}, {}))["email"])
        return name_of(path) if re.fullmatch("projects/[^/]+", path) else path

    def _store(self, project: str, bindings: list[Json]) -> None:
        self.bindings[project] = bindings
        self._touch(project)

    def _touch(self, project: str) -> None:
        self._etags[project] = base64.b64encode(next(self._serial).to_bytes(9)).decode()


def _project(request: Request) -> str:
    segment = request.path.split("/")[3]
    return segment.rpartition(":")[0] or segment
