"""Microsoft Entra ID's token endpoint, and the instance metadata service's."""

import secrets
import time
import uuid
from collections.abc import Callable, Mapping

from aiohttp import web

from nodesmith.clock import Clock

TENANT = "7e4a4700-0000-4000-8000-7e4a47000000"
CLIENT = "c11e4700-0000-4000-8000-c11e47000000"
OTHER_CLIENT = "07e4c11e-0000-4000-8000-07e4c11e0000"
MANAGED_IDENTITY_PATH = "/metadata/identity/oauth2/token"
TOKEN_PATHS = (f"/{TENANT}/oauth2/v2.0/token", "/adfs/oauth2/token")
ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"


class Identity:
    """Issues and checks the tokens of two applications.

    The first may prove itself by secret, by federated token or by running on a VM. The second, for the other
    subscription, has only a secret.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.audience = "https://management.azure.com"  # that Resource Manager accepts
        self.token_lifetime = 3599
        self.secrets: list[str] = []  # the last is current
        self.federated_token = ""
        self.sign_ins: list[str] = []  # how each token was obtained
        self.tokens: dict[str, str | None] = {}  # the audience of each, until it is revoked
        self.other_secret = f"secret~{secrets.token_hex(12)}"
        self.other_tokens: set[str] = set()  # those of the second application
        self.spans_subscriptions = False  # whether each client has a role in the subscription of the other too
        self.holders: dict[str, str] = {}  # by token: the id of the client that it was issued to
        self.local_clients: Callable[[], list[str]] = lambda: [CLIENT]  # those of the VM whose metadata this is
        self.rotate()

    def rotate(self) -> None:
        self.secrets.append(f"secret~{secrets.token_hex(12)}")
        self.federated_token = f"federated.{secrets.token_hex(12)}"
        self.tokens = dict.fromkeys(self.tokens)

    def accepts(self, authorization: str) -> bool:
        return self.tokens.get(authorization.removeprefix("Bearer ")) == self.audience.rstrip("/")

    def sign_in(self, path: str, form: Mapping[str, object]) -> web.Response:
        if path not in TOKEN_PATHS:
            return self._refusal(400, "invalid_request", f"AADSTS90002: Tenant '{path.split('/')[1]}' not found.")
        audience = str(form.get("scope")).removesuffix("/.default")
        if (form.get("client_id"), form.get("client_secret")) == (OTHER_CLIENT, self.other_secret):
            self.other_tokens.add(token := self._issue("client secret", audience, OTHER_CLIENT))
            return self._grant(token)
        if form.get("grant_type") != "client_credentials" or form.get("client_id") != CLIENT:
            return self._refusal(
                400, "unauthorized_client", "AADSTS700016: Application was not found in the directory."
            )
        if form.get("client_assertion_type") == ASSERTION_TYPE:
            if form.get("client_assertion") != self.federated_token:
                return self._refusal(
                    401, "invalid_client", "AADSTS700024: Client assertion is not within its valid time range."
                )
            how = "federated token"
        elif form.get("client_secret") == self.secrets[-1]:
            how = "client secret"
        else:
            return self._refusal(401, "invalid_client", "AADSTS7000215: Invalid client secret provided.")
        return self._grant(self._issue(how, audience))

    def _grant(self, token: str) -> web.Response:
        return web.json_response({"token_type": "Bearer", "expires_in": self.token_lifetime, "access_token": token})

    def sign_in_as_vm(self, request: web.BaseRequest) -> web.Response:
        clients = [client for client in self.local_clients() if request.query.get("client_id", client) == client]
        if request.headers.get("Metadata") != "true" or len(clients) != 1:  # one of several must be named
            return web.json_response(
                {"error": "invalid_request", "error_description": "Identity not found"}, status=400
            )
        resource = request.query["resource"]
        reply = {
            "token_type": "Bearer",
            "access_token": self._issue("managed identity", resource, clients[0]),
            "resource": resource,
            "expires_in": str(self.token_lifetime),
            "expires_on": str(int(time.time()) + self.token_lifetime),  # which the SDK compares with its own clock
        }
        return web.json_response(reply)

    def _issue(self, how: str, audience: str, client: str = CLIENT) -> str:
        self.sign_ins.append(how)
        self.tokens[token := f"token.{secrets.token_hex(16)}"] = audience.rstrip("/")
        self.holders[token] = client
        return token

    def _refusal(self, status: int, error: str, description: str) -> web.Response:
        trace = f"Trace ID: {uuid.uuid4()} Correlation ID: {uuid.uuid4()} Timestamp: {self._clock.now():%F %TZ}"
        return web.json_response({"error": error, "error_description": f"{description} {trace}"}, status=status)
