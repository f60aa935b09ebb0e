"""The helpers that serve one location, and the cache of them."""

from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.provider import Environment
from nodesmith.cloud.scopes import ScopeCache
from nodesmith.providers.gcp.account import Account, Transport
from nodesmith.providers.gcp.balancers import Balancers
from nodesmith.providers.gcp.fleet import Fleet
from nodesmith.providers.gcp.location import Location
from nodesmith.providers.gcp.lookups import Lookups
from nodesmith.providers.gcp.operations import Operations


class Scope:
    """Holds the account, fleet, lookups, operations and balancers for all Machines with one Secret, zone and cluster.

    Making a scope costs nothing: each of these calls Google only when it is asked something.
    """

    def __init__(self, env: Environment, location: Location, account: Account) -> None:
        self.env = env
        self.location = location
        self.account = account
        self.fleet = Fleet(env, account, location)
        self.lookups = Lookups(env.clock, account, location)
        self.operations = Operations(env.clock, account, location)
        self.balancers = Balancers(env, account, location, self.operations)


class Scopes:
    """Gives each location its scope. A Secret has one account, and all accounts share the connections."""

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._transport = Transport()
        self._cache = ScopeCache[SecretRef, Account, Scope](lambda secret: Account(env, self._transport, secret))

    def at(self, location: Location) -> Scope:
        account = self._cache.account(location.secret)
        return self._cache.scope(account, location, lambda: Scope(self._env, location, account))

    async def close(self) -> None:
        await self._transport.close()
