"""The simulator with all else that an installer calls: networking, Cloud DNS, IAM, Cloud Storage and Filestore."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from aiohttp import web

from nodesmith.api.core import Json
from nodesmith.clock import Clock
from nodesmith.providers.gcp.simulator.access import Demand
from nodesmith.providers.gcp.simulator.dns import ROOT as DNS_ROOT
from nodesmith.providers.gcp.simulator.dns import Dns
from nodesmith.providers.gcp.simulator.iam import Iam
from nodesmith.providers.gcp.simulator.networking import KINDS, Networking
from nodesmith.providers.gcp.simulator.server import COMPUTE_ROOT, POLICY_HOLDERS, REGION, ZONE, Route, Simulator
from nodesmith.providers.gcp.simulator.storage import SIGNATURE, Storage
from nodesmith.providers.gcp.simulator.wire import Refusal, Request, not_found, page

PROJECT = f"{COMPUTE_ROOT}projects/*"
AGGREGATED = {"instances": "", "disks": "", "instanceGroups": "", "operations": "globalOperations"}


class ProjectSimulator(Simulator):
    """Extends the simulator with the APIs that only the installer calls."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.networking = Networking(self.state)
        self.dns = Dns(self.state)
        self.iam = Iam(clock)
        self.storage = Storage(clock, self.identities.has_signed)
        self.shares: dict[str, Json] = {}  # Filestore's instances, by name
        self.share_snapshots: set[str] = set()
        self._routes[:0] = [*self._compute_routes(), *self._policy_routes(), *self._other_routes()]

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if SIGNATURE in request.query:
            return self.storage.download(request)
        response = await super().handle(request)
        if response.status == 200 and request.method == "DELETE" and request.path.startswith("/storage/"):
            return web.Response(status=204)
        return response

    def _permits(self, caller: str, demand: Demand) -> bool:
        """Judge an account that was made here by the IAM policies, and any other caller by `role`."""
        if self.role is not None and caller in self.iam.accounts:
            return self.iam.permits(caller, *demand)
        return super()._permits(caller, demand)

    def _insert_instance(self, request: Request) -> Json:
        for account in request.body.get("serviceAccounts", ()):
            if not self.iam.knows(account["email"]):
                problem = f"The resource '{account['email']}' of type 'serviceAccount' was not found."
                request = replace(request, doom=Refusal(400, "EXTERNAL_RESOURCE_NOT_FOUND", problem))
        return self.instances.insert(request)

    def _list_shares(self, request: Request) -> Json:
        project = request.path.removeprefix("/v1/").partition("locations/")[0]
        found = page((share for name, share in self.shares.items() if name.startswith(project)), request.query)
        return {"instances" if name == "items" else name: value for name, value in found.items()}

    def _delete_share(self, request: Request) -> Json:
        if (name := request.path.removeprefix("/v1/")) not in self.shares:
            raise not_found(name)
        if (
            any(snapshot.startswith(f"{name}/") for snapshot in self.share_snapshots)
            and request.query.get("force") != "true"
        ):
            raise Refusal(400, "FAILED_PRECONDITION", f"The instance '{name}' has snapshots.")
        if self.shares[name].get("deletionProtectionEnabled"):
            raise Refusal(400, "FAILED_PRECONDITION", f"The instance '{name}' is protected from deletion.")
        self.shares[name]["state"] = "DELETING"
        self.state.later(self.networking.seconds, lambda: self.shares.pop(name, None))
        return {"name": f"{name.partition('/instances/')[0]}/operations/operation-1", "done": False}

    def _compute_routes(self) -> Iterator[Route]:
        state, networking = self.state, self.networking
        for kind in KINDS:
            path = f"{PROJECT}/{kind.scope}/{kind.collection}"
            yield Route(f"{kind.api}.get", "GET", f"{path}/*", state.get)
            yield Route(f"{kind.api}.list", "GET", path, state.listing)
            yield Route(f"{kind.api}.insert", "POST", path, partial(networking.insert, kind))
            yield Route(f"{kind.api}.delete", "DELETE", f"{path}/*", networking.delete)
        for name, api in AGGREGATED.items():
            yield Route(f"{api or name}.aggregatedList", "GET", f"{PROJECT}/aggregated/{name}", networking.aggregated)
        yield Route("regionDisks.delete", "DELETE", f"{REGION}/disks/*", self.instances.delete_disk)
        yield Route("instances.insert", "POST", f"{ZONE}/instances", self._insert_instance)
        changes = {
            "setDeletionProtection": self.instances.set_protection,
            "setDiskAutoDelete": self.instances.set_auto_delete,
        }
        for method, answer in changes.items():
            yield Route(f"instances.{method}", "POST", f"{ZONE}/instances/*/{method}", answer)

    def _policy_routes(self) -> Iterator[Route]:
        for api, path in {"subnetworks": f"{REGION}/subnetworks/*", "images": f"{PROJECT}/global/images/*"}.items():
            yield Route(f"{api}.getIamPolicy", "GET", f"{path}/getIamPolicy", self._compute_policy)
            yield Route(f"{api}.setIamPolicy", "POST", f"{path}/setIamPolicy", self.iam.set_policy)
        for api, path in POLICY_HOLDERS.items():
            yield Route(f"{api}.getIamPolicy", "POST", f"{path}:getIamPolicy", self.iam.get_policy)
            yield Route(f"{api}.setIamPolicy", "POST", f"{path}:setIamPolicy", self.iam.set_policy)

    def _compute_policy(self, request: Request) -> Json:
        self.state.require(request.parent)
        return self.iam.get_policy(request)

    def _other_routes(self) -> list[Route]:
        dns, iam, storage = self.dns, self.iam, self.storage
        zones, accounts = f"{DNS_ROOT}projects/*/managedZones", "/v1/projects/*/serviceAccounts"
        buckets, shares = "/storage/v1/b", "/v1/projects/*/locations/*/instances"
        return [
            Route("managedZones.create", "POST", zones, dns.create_zone),
            Route("managedZones.list", "GET", zones, dns.list_zones),
            Route("managedZones.get", "GET", f"{zones}/*", dns.get_zone),
            Route("managedZones.delete", "DELETE", f"{zones}/*", dns.delete_zone),
            Route("resourceRecordSets.create", "POST", f"{zones}/*/rrsets", dns.create_record),
            Route("resourceRecordSets.list", "GET", f"{zones}/*/rrsets", dns.list_records),
            Route("changes.create", "POST", f"{zones}/*/changes", dns.change),
            Route("serviceAccounts.create", "POST", accounts, iam.create_account),
            Route("serviceAccounts.list", "GET", accounts, iam.list_accounts),
            Route("serviceAccounts.get", "GET", f"{accounts}/*", iam.get_account),
            Route("serviceAccounts.delete", "DELETE", f"{accounts}/*", iam.delete_account),
            Route("roles.create", "POST", "/v1/projects/*/roles", iam.create_role),
            Route("roles.get", "GET", "/v1/(projects/*/)?roles/*", iam.get_role),
            Route("roles.patch", "PATCH", "/v1/projects/*/roles/*", iam.patch_role),
            Route("roles.delete", "DELETE", "/v1/projects/*/roles/*", iam.delete_role),
            Route("roles.undelete", "POST", "/v1/projects/*/roles/*:undelete", iam.undelete_role),
            Route("buckets.insert", "POST", buckets, storage.insert_bucket),
            Route("buckets.list", "GET", buckets, storage.list_buckets),
            Route("buckets.delete", "DELETE", f"{buckets}/*", storage.delete_bucket),
            Route("objects.insert", "POST", f"/upload{buckets}/*/o", storage.upload),
            Route("objects.list", "GET", f"{buckets}/*/o", storage.list_objects),
            Route("objects.get", "GET", f"{buckets}/*/o/.+", storage.get_object),
            Route("objects.delete", "DELETE", f"{buckets}/*/o/.+", storage.delete_object),
            Route("filestoreInstances.list", "GET", shares, self._list_shares),
            Route("filestoreInstances.delete", "DELETE", f"{shares}/*", self._delete_share),
        ]
