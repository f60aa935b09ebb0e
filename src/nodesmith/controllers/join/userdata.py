"""Fills in a Machine's user data. Without placeholders it asks for nothing, and so needs no permission."""

import msgspec

from nodesmith.api.certificates import CSRS, TOKEN_GROUP, TOKEN_GROUPS, TOKEN_USER_PREFIX
from nodesmith.api.core import CONFIG_MAPS
from nodesmith.api.machine import Machine
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import MissingInput
from nodesmith.controllers.join.tokens import TOKEN_NAMESPACE, BootstrapTokens
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.settings import Approval
from nodesmith.kube.access import missing_permissions
from nodesmith.kube.errors import ApiError, NotFound
from nodesmith.kube.permission import Permission
from nodesmith.userdata import cluster_info, placeholders
from nodesmith.userdata.cluster_info import Discovery
from nodesmith.userdata.placeholders import Placeholder

REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
REMEMBER_SECONDS = 30
TOKEN_PERMISSIONS = (
    Permission("", "secrets", ("get", "list", "watch", "create", "patch", "delete"), TOKEN_NAMESPACE),
    Permission("authorization.k8s.io", "subjectaccessreviews", ("create",)),
)


class UserDataRenderer:
    """Replaces the placeholders in user data with the Machine's name, its token, and how to find the cluster."""

    def __init__(self, cluster: ClusterState, tokens: BootstrapTokens, approval: Approval) -> None:
        self._client = cluster.client
        self._tokens = tokens
        self._approval = approval
        self._discovery = Cache[None, Discovery](cluster.clock, REMEMBER_SECONDS)
        self._obstacle = Cache[None, str | None](cluster.clock, REMEMBER_SECONDS)

    async def render(self, machine: Machine, template: bytes) -> bytes:
        """Return the user data, which is the same bytes for each try of a launch.

        Raises MissingInput, which holds the Machine up and says why.
        """
        used = placeholders.used_in(template)
        values = {Placeholder.MACHINE_NAME: machine.name}
        try:
            if used & {Placeholder.API_ENDPOINT, Placeholder.CA_CERT_HASH}:
                found = await self._discovery.get(None, self._discover)
                values |= {Placeholder.API_ENDPOINT: found.endpoint, Placeholder.CA_CERT_HASH: found.ca_cert_hash}
            if Placeholder.BOOTSTRAP_TOKEN in used:
                if obstacle := await self._obstacle.get(None, self._token_obstacle):
                    raise MissingInput(f"no bootstrap token is issued: {obstacle}")
                values[Placeholder.BOOTSTRAP_TOKEN] = await self._tokens.issue(machine)
        except ApiError as error:
            raise MissingInput(f"a placeholder cannot be filled: {error}") from error
        return placeholders.filled(template, values)

    async def _discover(self) -> Discovery:
        try:
            info = await self._client.get(CONFIG_MAPS, cluster_info.NAMESPACE, cluster_info.NAME)
        except NotFound:
            raise MissingInput(
                f"the ConfigMap {cluster_info.NAMESPACE}/{cluster_info.NAME} does not exist: "
                "write out the API endpoint and the CA's hash in place of their placeholders"
            ) from None
        return cluster_info.read_discovery(info.data.get("kubeconfig", ""))

    async def _token_obstacle(self) -> str | None:
        """Say why a token would not work or not be safe. That would otherwise show after a launch, or never."""
        if self._approval is not Approval.ALL:
            return "its request would not be approved; set --approve-certificates to all"
        if missing := await missing_permissions(self._client, TOKEN_PERMISSIONS):
            return f"permissions are missing; grant nodesmith {'; '.join(map(str, missing))}"
        if not await self._tokens_may_create(""):
            return f"it could ask for no certificate; bind the ClusterRole system:node-bootstrapper to {TOKEN_GROUP}"
        if await self._tokens_may_create("nodeclient"):
            return (
                f"Kubernetes would approve it for any Node's name; take create on {CSRS.plural}/nodeclient "
                f"away from the groups {', '.join(TOKEN_GROUPS)}"
            )
        return None

    async def _tokens_may_create(self, subresource: str) -> bool:
        attributes = {"group": CSRS.group, "resource": CSRS.plural, "subresource": subresource, "verb": "create"}
        spec = {"user": TOKEN_USER_PREFIX, "groups": TOKEN_GROUPS, "resourceAttributes": attributes}
        review = msgspec.json.decode(await self._client.request("POST", REVIEWS, {"spec": spec}))
        return bool(review["status"]["allowed"])
