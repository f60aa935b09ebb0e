"""The objects that serve one cluster in one project, and the cache of them."""

import asyncio

from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.provider import Environment
from nodesmith.cloud.scopes import ScopeCache
from nodesmith.cloud.threads import Threads
from nodesmith.providers.openstack.account import Account, ScopeChanged
from nodesmith.providers.openstack.fleet import Fleet
from nodesmith.providers.openstack.location import Location
from nodesmith.providers.openstack.lookups import Lookups
from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.ports import Ports, Subports
from nodesmith.providers.openstack.sdk import THREADS
from nodesmith.providers.openstack.volumes import Volumes


class Scope:
    """Holds the clients and caches that all Machines with one login and one cluster's marks share.

    Making a scope costs nothing: its members call OpenStack only when they are asked something.
    """

    def __init__(self, env: Environment, account: Account, marks: Marks) -> None:
        self.account = account
        self.marks = marks
        self.lookups = Lookups(env.clock, account)
        self.fleet = Fleet(env, account, marks)
        self.ports = Ports(env, account, marks)
        self.subports = Subports(env, self.ports)
        self.volumes = Volumes(env, account, marks)
        # Few launches build at once, so that the first servers of a large set do not wait for all its ports, and
        # reads always find a thread.
        self.building = asyncio.Semaphore(THREADS // 2)


class Scopes:
    """Gives each location its scope. An entry of a clouds.yaml has one account, and all accounts share the threads."""

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._threads = Threads("openstack", THREADS)
        self._cache = ScopeCache[tuple[SecretRef, str], Account, Scope](
            lambda login: Account(env, self._threads, *login)
        )

    async def at(self, location: Location) -> Scope:
        """Return the scope in the project that the Secret opens now. All that was known of another is dropped."""
        login = location.secret, location.cloud
        account = self._cache.account(login)
        try:
            await account.scope()
        except ScopeChanged:
            account.close()
            self._cache.forget(account)
            account = self._cache.account(login)
            await account.scope()
        return self._cache.scope(account, location.marks, lambda: Scope(self._env, account, location.marks))

    def close(self) -> None:
        for account in self._cache.accounts.values():
            account.close()
        self._threads.close()
