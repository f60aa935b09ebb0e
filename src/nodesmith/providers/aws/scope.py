"""Groups the services that work for one location, and caches each group."""

import difflib
from dataclasses import replace

from nodesmith.api.machine import Machine
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import Forbidden, InvalidConfiguration
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.provider import Environment
from nodesmith.cloud.scopes import ScopeCache
from nodesmith.providers.aws.account import Account
from nodesmith.providers.aws.balancers import Balancers
from nodesmith.providers.aws.cluster import ClusterSettings
from nodesmith.providers.aws.fleet import Claim, Fleet, Terminator
from nodesmith.providers.aws.hosts import Hosts
from nodesmith.providers.aws.launcher import Launcher
from nodesmith.providers.aws.location import Location
from nodesmith.providers.aws.lookups import Domains, Lookups
from nodesmith.providers.aws.permissions import NEW_REGIONS
from nodesmith.providers.aws.sdk import Sdk
from nodesmith.providers.aws.waits import WaitTracker
from nodesmith.specs.model import invalid

REGIONS_LIFETIME = 1800.0
FIRST_REGION = "us-east-1"  # no account of the commercial partition can disable it


class Scope:
    """Holds the services for all Machines with one Secret, in one region and cluster.

    Making one costs nothing: each service calls AWS only when it is asked something.
    """

    def __init__(self, env: Environment, location: Location, account: Account, launcher: Launcher) -> None:
        self._env = env
        self.location = location
        self.account = account
        self.launcher = launcher
        self.fleet = Fleet(env, account, location.cluster)
        self.terminator = Terminator(env, account)
        self.waits = WaitTracker(env)
        self.hosts = Hosts(env, account, location.cluster, self.waits)
        self.lookups = Lookups(env.clock, account)
        self.domains = Domains(env.clock, account)
        self.balancers = Balancers(env.clock, account)

    def claim(self, machine: Machine) -> Claim:
        return Claim.of(machine, self.location.cluster, self._env)


class Scopes:
    """Gives each location its scope. A Secret has one account for each region, and all of them share the SDK."""

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._sdk = Sdk()
        self._launcher = Launcher()
        self._cache = ScopeCache[tuple[SecretRef, str], Account, Scope](lambda login: Account(env, self._sdk, *login))
        self._enabled_regions: Cache[Account, list[str]] = Cache(env.clock, REGIONS_LIFETIME)

    def at(self, location: Location) -> Scope:
        account = self._account(location)
        return self._cache.scope(account, location, lambda: Scope(self._env, location, account, self._launcher))

    async def account_id(self, location: Location) -> str:
        """Return the id of the Secret's account. If an empty region cannot tell it, another that is in use may."""
        if known := await self._account(location).id():
            return known
        for (secret, _), account in self._cache.accounts.items():
            if secret == location.secret and account.last_id and (known := await account.id()):
                return known
        return ""

    async def region_fault(self, location: Location, machine: Machine) -> InvalidConfiguration | None:
        """Return the spec's mistake, if the account has no such region.

        A region that does not exist has no endpoint to say so. Another region is asked, unless the SDK knows this one.
        """
        home = ClusterSettings.read(self._env).region
        if location.region == home or location.region in self._sdk.regions:
            return None
        account = self._account(replace(location, region=home or FIRST_REGION))

        async def load() -> list[str]:
            return [region["RegionName"] for region in await account.collect("DescribeRegions", "Regions")]

        try:
            enabled = await self._enabled_regions.get(account, load)
        except Forbidden as refusal:
            self._env.go_without(machine, refusal, NEW_REGIONS.without)
            return None
        if location.region in enabled:
            return None
        nearest = difflib.get_close_matches(location.region.lower(), enabled, n=1)
        hint = f"the nearest is {nearest[0]}" if nearest else ""
        return invalid("placement.region", f"{location.region!r} is not a region that the account has enabled", hint)

    async def close(self) -> None:
        for account in self._cache.accounts.values():
            account.close()
        self._sdk.close()
        await self._launcher.close()

    def _account(self, location: Location) -> Account:
        return self._cache.account((location.secret, location.region))
