"""Azure, simulated: Resource Manager and both token endpoints, on one HTTPS port."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import msgspec
from aiohttp import web

from nodesmith.api.core import Json
from nodesmith.clock import Clock
from nodesmith.providers.azure.simulator.compute import Compute
from nodesmith.providers.azure.simulator.identity import CLIENT, MANAGED_IDENTITY_PATH, TENANT, Identity
from nodesmith.providers.azure.simulator.manager import SERIAL_LOG, Answer, Call, ResourceManager
from nodesmith.providers.azure.simulator.network import Network
from nodesmith.providers.azure.simulator.rbac import PERMISSIONS, Rbac, type_of
from nodesmith.providers.azure.simulator.store import OTHER_SUBSCRIPTION, SUBSCRIPTION, Refusal, Store
from nodesmith.sandbox.certificates import write_serving_files
from nodesmith.sandbox.faults import Faults, Traffic
from nodesmith.sandbox.processes import LOOPBACK
from nodesmith.sandbox.serving import drop_reply, serve, server_context


class AzureSimulator:
    """Serves sign-ins and the calls that the controllers make, with faults that can be injected."""

    def __init__(self, clock: Clock) -> None:
        self.faults, self.traffic = Faults(), Traffic()
        self.store = Store(clock, self.faults)
        self.identity = Identity(clock)
        self.rbac = Rbac()
        self.compute, self.network = Compute(self.store), Network(self.store)
        self.manager = ResourceManager(self.store, self.compute, self.network)
        self.refusals: dict[str, Refusal] = {}  # by action
        self.observe: Callable[[Call, Answer], None] = lambda _call, _answer: None
        self.console_log = ""  # of every VM
        self.url = ""
        self.ca_file = Path(os.devnull)

    @property
    def environ(self) -> dict[str, str]:
        """The variables that lead the provider and the SDK here, and nowhere else."""
        return {
            "AZURE_ARM_ENDPOINT": self.url,
            "AZURE_AUTHORITY_HOST": self.url,
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": self.url,
            "IDENTITY_ENDPOINT": "",
            "MSI_ENDPOINT": "",
            "SSL_CERT_FILE": str(self.ca_file),
            "no_proxy": LOOPBACK,
        }

    def credentials(self, region: str, group: str) -> dict[str, str]:
        """Return the data of a Secret that works now."""
        return {
            "azure_subscription_id": SUBSCRIPTION,
            "azure_tenant_id": TENANT,
            "azure_client_id": CLIENT,
            "azure_client_secret": self.identity.secrets[-1],
            "azure_region": region,
            "azure_resourcegroup": group,
        }

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path == MANAGED_IDENTITY_PATH:
            return self.identity.sign_in_as_vm(request)
        if request.method == "POST" and request.path.endswith("/token"):
            return self.identity.sign_in(request.path, await request.post())
        if request.path == "/metadata/endpoints":
            authentication = {"loginEndpoint": f"{self.url}/adfs", "audiences": [self.identity.audience]}
            return web.json_response({"authentication": authentication})
        if request.path == SERIAL_LOG:
            log = self.console_log.encode()
            return web.Response(body=log + bytes(-len(log) % 512))  # a page blob
        content = await request.read()
        body = msgspec.json.decode(content, type=Json) if content else None
        call = Call(request.method, request.url, request.headers, body)
        changing = call.changing
        self.traffic.note(call.action, changing=changing)
        answer = self._answer(call)
        self.observe(call, answer)
        content = b"" if answer.body is None else msgspec.json.encode(answer.body)
        if changing and answer.status < 300:
            await self.traffic.changed(call.action)
            if call.action == "PUT virtualMachines" and self.faults.take_lost_reply():
                drop_reply(request)
        return web.Response(status=answer.status, body=content, headers=answer.headers, content_type="application/json")

    def _answer(self, call: Call) -> Answer:
        self.store.settle()
        try:
            self._admit(call)
            client = self.identity.holders[call.headers["Authorization"].removeprefix("Bearer ")]
            self.rbac.require(client, call)
            if type_of(call.url.path) == PERMISSIONS:
                return self.rbac.permissions(client, call)
            self._require_registration(call)
            return self.rbac.shown(client, call, self.manager.answer(call))
        except Refusal as refusal:
            delay = self.faults.retry_after if refusal.status == 429 else None
            return Answer(refusal.status, {"error": refusal.error}, {"Retry-After": str(delay)} if delay else {})

    def _admit(self, call: Call) -> None:
        now = self.store.clock.now().isoformat()
        if self.faults.outage:
            raise Refusal(503, "ServiceUnavailable", f"The service is unavailable as of {now}. Please retry later.")
        if not self.identity.accepts(call.headers.get("Authorization", "")):
            raise Refusal(401, "InvalidAuthenticationToken", f"The access token is invalid at '{now}'.")
        by_other = call.headers["Authorization"].removeprefix("Bearer ") in self.identity.other_tokens
        closed = f"/subscriptions/{SUBSCRIPTION if by_other else OTHER_SUBSCRIPTION}"
        if call.url.path.lower().startswith(closed) and not self.identity.spans_subscriptions:
            raise Refusal(403, "AuthorizationFailed", "The client does not have authorization over this scope.")
        if self.faults.throttles(changing=call.changing):
            problem = (
                "The server rejected the request because too many requests have been received for this subscription."
            )
            raise Refusal(429, "OperationNotAllowed", problem)
        if call.action in self.refusals:
            raise self.refusals[call.action].with_traceback(None)

    def _require_registration(self, call: Call) -> None:
        provider = type_of(call.url.path).partition("/")[0]
        if self.store.registration(provider) == "Registered":
            return
        if call.url.name == "checkNameAvailability":
            raise Refusal(404, "SubscriptionNotFound", f"Subscription {SUBSCRIPTION} was not found.")
        if call.method == "PUT":
            problem = f"The subscription is not registered to use namespace '{provider}'."
            raise Refusal(409, "MissingSubscriptionRegistration", problem)


@contextlib.asynccontextmanager
async def simulate(
    clock: Clock, folder: Path, kind: type[AzureSimulator] = AzureSimulator
) -> AsyncIterator[AzureSimulator]:
    """Run a simulator. Its certificates are written to `folder`, since the SDK signs in over HTTPS only."""
    simulator, files = kind(clock), write_serving_files(folder)
    simulator.ca_file = files.ca
    async with serve(simulator.handle, server_context(files)) as simulator.url:
        yield simulator
