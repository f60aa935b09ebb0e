"""The parts that serve one location."""

from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.provider import Environment
from nodesmith.providers.gcp.account import Account, Transport
from nodesmith.providers.gcp.balancers import Balancers
from nodesmith.providers.gcp.fleet import Fleet
from nodesmith.providers.gcp.location import Location
from nodesmith.providers.gcp.lookups import Lookups
from nodesmith.providers.gcp.operations import Operations


class Scope:
    """Making one costs nothing: each part calls Google only when it is asked something."""

    def __init__(self, env: Environment, location: Location, account: Account) -> None:
        self.env = env
        self.location = location
        self.account = account
        self.fleet = Fleet(env, account, location)
        self.lookups = Lookups(env.clock, account, location)
        self.operations = Operations(env.clock, account, location)
        self.balancers = Balancers(env, account, location, self.operations)


class Scopes:
    def __init__(self, env: Environment) -> None:
        self._env = env
        self._transport = Transport()
        self._accounts: dict[SecretRef, Account] = {}
        self._sites: dict[Location, Scope] = {}

    def at(self, location: Location) -> Scope:
        if location.secret not in self._accounts:
            self._accounts[location.secret] = Account(self._env, self._transport, location.secret)
        if location not in self._sites:
            self._sites[location] = Scope(self._env, location, self._accounts[location.secret])
        return self._sites[location]

    async def close(self) -> None:
        await self._transport.close()
