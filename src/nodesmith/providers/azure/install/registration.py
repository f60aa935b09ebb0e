"""Resource providers. A new subscription must register each before it can make any of its resources."""

from nodesmith.api.core import Json
from nodesmith.cloud.errors import Forbidden
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.azure.install.context import BuildContext
from nodesmith.providers.azure.install.identities import identity_target
from nodesmith.providers.azure.install.kinds import IDENTITIES, PROVIDERS, STORAGE
from nodesmith.providers.azure.resources import COMPUTE, NETWORK, Target

STATES = {"Registered": Presence.READY, "Registering": Presence.BUSY}


async def unregistered(site: BuildContext) -> list[str]:
    """Return the providers that this cluster needs, and the subscription is known to lack."""
    needed = [COMPUTE, NETWORK]
    if any(identity_target(site, pool) for pool in site.config.pools):
        needed.append(IDENTITIES.provider)
    if site.has_storage:
        needed.append(STORAGE.provider)
    try:
        return [each for each in needed if await _presence(site, each) is not Presence.READY]
    except Forbidden:  # its roles are on single groups. The refusal of a PUT then names the provider
        return []


def registration_part(site: BuildContext, namespace: str) -> InfraResource:
    async def make() -> None:
        try:
            await site.client.account.post(_provider(site, namespace).below("register"), Json)
        except Forbidden as refusal:
            advice = f"have an owner of the subscription run `az provider register --namespace {namespace}`"
            raise Forbidden(f"the role lacks {namespace}/register/action: {advice}", code=refusal.code) from None

    return InfraResource(name=f"registration of {namespace}", find=lambda: _presence(site, namespace), make=make)


async def _presence(site: BuildContext, namespace: str) -> Presence:
    found = await site.client.get(_provider(site, namespace)) or {}
    return STATES.get(found.get("registrationState", ""), Presence.UNFINISHED)


def _provider(site: BuildContext, namespace: str) -> Target:
    return site.client.at_root(PROVIDERS, "providers", namespace)
